//! TypeScript declarations of the WIT, as QuickJS components see it.
//!
//! jco writes such declarations too, but for another engine, whose lists and options differ.

use heck::{ToLowerCamelCase, ToUpperCamelCase};
use wit_bindgen_core::wit_parser::{
    Docs, Function, Interface, Resolve, Type, TypeDefKind, TypeOwner,
};

pub fn declarations(resolve: &Resolve) -> String {
    let namespaces: String =
        resolve.interfaces.iter().map(|(_, interface)| namespace(resolve, interface)).collect();
    format!("// Generated from the WIT by loomyard. Do not edit.\n{namespaces}")
}

fn namespace(resolve: &Resolve, interface: &Interface) -> String {
    let types = interface.types.iter().map(|(name, id)| {
        let definition = &resolve.types[*id];
        format!(
            "{}export type {} = {};\n",
            comment(&definition.docs),
            name.to_upper_camel_case(),
            spell(resolve, &definition.kind)
        )
    });
    let functions: String =
        interface.functions.values().map(|function| signature(resolve, function)).collect();
    let name = interface.name.as_deref().unwrap_or_default().to_lower_camel_case();
    format!(
        "\nexport namespace {name} {{\n{}export interface Functions {{\n{functions}}}\n}}\n",
        String::from_iter(types)
    )
}

fn signature(resolve: &Resolve, Function { name, params, result, docs, .. }: &Function) -> String {
    let params = params.iter().map(|param| {
        format!("{}_: {}", param.name.to_lower_camel_case(), refer(resolve, param.ty))
    });
    let result = result.map_or("void".into(), |result| refer(resolve, result));
    format!("{}{}({}): {result};\n", comment(docs), name.to_lower_camel_case(), join(params, ", "))
}

fn refer(resolve: &Resolve, ty: Type) -> String {
    let definition = match ty {
        Type::Id(id) => &resolve.types[id],
        Type::Bool => return "boolean".into(),
        Type::U64 | Type::S64 => return "bigint".into(),
        Type::String | Type::Char => return "string".into(),
        _ => return "number".into(),
    };
    match (&definition.name, definition.owner) {
        (Some(name), TypeOwner::Interface(owner)) => {
            let namespace = resolve.interfaces[owner].name.as_deref().unwrap_or_default();
            format!("{}.{}", namespace.to_lower_camel_case(), name.to_upper_camel_case())
        }
        _ => spell(resolve, &definition.kind),
    }
}

fn spell(resolve: &Resolve, kind: &TypeDefKind) -> String {
    let refer = |ty: &Type| refer(resolve, *ty);
    match kind {
        TypeDefKind::Type(other) => refer(other),
        TypeDefKind::List(item) => format!("Array<{}>", refer(item)),
        TypeDefKind::Option(value) => format!("{} | null", refer(value)),
        TypeDefKind::Tuple(tuple) => format!("[{}]", join(tuple.types.iter().map(refer), ", ")),
        TypeDefKind::Enum(cases) => {
            join(cases.cases.iter().map(|case| format!("{:?}", case.name)), " | ")
        }
        TypeDefKind::Record(record) => {
            let fields = record.fields.iter().map(|field| {
                format!(
                    "{}{}: {};\n",
                    comment(&field.docs),
                    field.name.to_lower_camel_case(),
                    refer(&field.ty)
                )
            });
            format!("{{\n{}}}", String::from_iter(fields))
        }
        TypeDefKind::Variant(variant) => {
            let cases = variant.cases.iter().map(|case| {
                let value = case.ty.map(|ty| format!("; val: {}", refer(&ty))).unwrap_or_default();
                format!("{{\n{}tag: {:?}{value} }}", comment(&case.docs), case.name)
            });
            join(cases, " | ")
        }
        // JavaScript throws a result's error, so the function returns nothing.
        TypeDefKind::Result(_) => "void".into(),
        _ => "unknown".into(),
    }
}

fn comment(docs: &Docs) -> String {
    docs.contents.iter().map(|text| format!("/** {text} */\n")).collect()
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}
