//! Placement policies written in WebAssembly text, for behaviour that no compiler would produce.

/// Each turn of its loop is a call into the host that costs almost no fuel.
pub const GROWS_BY_NOTHING: &str = "(drop (memory.grow (i32.const 0)))";
/// Each turn waits for a division.
pub const DIVIDES: &str =
    "(local.set $x (i64.div_u (i64.const -1) (i64.or (local.get $x) (i64.const 3))))";

/// A policy named `by-hand` that runs `work` this many times in each call, and scores every node 0.
/// Its memory has a maximum of 64 pages.
pub fn repeating(work: &str, times: u64) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
          (core module $m
            (memory (export "memory") 32 64)
            (global $next (mut i32) (i32.const 65536))
            (data (i32.const 16) "\80\00\00\00\07\00\00\00\80\00\00\00\00\00\00\00\80")
            (data (i32.const 44) "\80")
            (data (i32.const 128) "by-hand")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
              (global.get $next)
              (global.set $next (i32.and (i32.const -8)
                (i32.add (global.get $next) (i32.add (local.get 3) (i32.const 7))))))
            (func (export "configure") (param i32 i32) (result i32) (i32.const 0))
            (func (export "describe") (result i32) (i32.const 16))
            (func (export "score") (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
              (local $left i64) (local $x i64)
              (local.set $left (i64.const {times}))
              (loop $again
                {work}
                (br_if $again (i64.ne (i64.const 0)
                  (local.tee $left (i64.sub (local.get $left) (i64.const 1))))))
              (global.set $next (i32.const 65536))
              (i32.store (i32.const 64) (i32.const 1024))
              (i32.store (i32.const 68) (local.get 5))
              (i32.const 64)))
          (core instance $i (instantiate $m))
          (alias core export $i "memory" (core memory $memory))
          (alias core export $i "realloc" (core func $realloc))
          (type $own-scope (enum "shape" "ask"))
          (export $scope "score-scope" (type $own-scope))
          (type $own-info (record
            (field "name" string) (field "version" string) (field "summary" string)
            (field "score-scope" $scope) (field "settings" string)))
          (export $info "info" (type $own-info))
          (type $own-execution (enum "guaranteed" "opportunistic"))
          (export $execution "execution" (type $own-execution))
          (type $own-shape (record
            (field "resources" (list u64)) (field "execution" $execution) (field "class" u32)))
          (export $shape "shape" (type $own-shape))
          (type $own-table (record
            (field "ids" (list u32)) (field "capacity" (list u64)) (field "free" (list u64))))
          (export $table "node-table" (type $own-table))
          (func $configure (param "settings" string) (result (result (error string)))
            (canon lift (core func $i "configure") (memory $memory) (realloc $realloc)))
          (func $describe (result $info) (canon lift (core func $i "describe") (memory $memory)))
          (func $score (param "shape" $shape) (param "nodes" $table) (result (list f64))
            (canon lift (core func $i "score") (memory $memory) (realloc $realloc)))
          (instance $manifest
            (export "configure" (func $configure)) (export "describe" (func $describe)))
          (instance $placement (export "score" (func $score)))
          (export "loomyard:policy/manifest@1.0.0" (instance $manifest))
          (export "loomyard:policy/placement@1.0.0" (instance $placement)))"#
    ))
    .unwrap()
}

/// A small component that takes a great deal of memory and time to compile.
pub fn costly_to_compile() -> Vec<u8> {
    let functions = String::from_iter((0..60_000).map(|n| format!(r#"(func (export "{n}"))"#)));
    wat::parse_str(format!("(component (core module {functions}))")).unwrap()
}
