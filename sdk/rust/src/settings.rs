//! Typed settings, to and from the JSON object that the host passes.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Declares a policy's type, whose fields are its settings, each with a default.
///
/// A field `node_ms` is set by the key `node-ms`. An unknown key is refused with a list of the
/// valid ones. Fields may be of any type that serde reads and writes, and take serde's attributes:
/// `#[serde(skip)]` keeps a cache out of the settings. A unit struct takes no settings, and leaves
/// the JSON parser out of the component.
///
/// ```
/// loomyard_sdk::settings! {
///     /// Waits for a while.
///     pub struct Patient {
///         /// How long.
///         wait_ms: u64 = 3000,
///         label: String = "rack".into(),
///     }
/// }
/// loomyard_sdk::settings! {
///     /// Has nothing to tune.
///     pub struct Plain;
/// }
/// assert_eq!(Patient::default().wait_ms, 3000);
/// ```
#[macro_export]
macro_rules! settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident;) => {
        $(#[$meta])*
        #[derive(Debug, Default)]
        $vis struct $name;

        impl $crate::__private::Settings for $name {
            fn from_json(json: &str) -> ::std::result::Result<Self, String> {
                $crate::__private::expect_no_settings(json).map(|()| Self)
            }
            fn to_json(&self) -> String {
                "{}".into()
            }
        }
    };
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty = $default:expr),+ $(,)?
    }) => {
        #[derive(Debug, $crate::__private::serde::Serialize, $crate::__private::serde::Deserialize)]
        #[serde(crate = "::loomyard_sdk::__private::serde")]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        $(#[$meta])*
        $vis struct $name {
            $($(#[$field_meta])* $field_vis $field: $type),+
        }

        impl ::std::default::Default for $name {
            fn default() -> Self {
                Self { $($field: $default),+ }
            }
        }

        impl $crate::__private::Settings for $name {
            fn from_json(json: &str) -> ::std::result::Result<Self, String> {
                $crate::__private::from_json(json)
            }
            fn to_json(&self) -> String {
                $crate::__private::to_json(self)
            }
        }
    };
}

#[diagnostic::on_unimplemented(note = "declare `{Self}` inside `loomyard_sdk::settings!`")]
#[doc(hidden)]
pub trait Settings: Sized {
    fn from_json(json: &str) -> Result<Self, String>;
    fn to_json(&self) -> String;
}

/// Reads and validates a policy's settings.
pub fn configure<P: crate::Policy>(json: &str) -> Result<P, String> {
    let policy = P::from_json(json)?;
    policy.validate()?;
    Ok(policy)
}

#[doc(hidden)]
pub fn expect_no_settings(json: &str) -> Result<(), String> {
    if json.bytes().filter(|byte| !byte.is_ascii_whitespace()).eq(*b"{}") {
        Ok(())
    } else {
        Err(["this policy takes no settings, but was given ", json].concat())
    }
}

#[doc(hidden)]
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // The host wrote this JSON, so a position in it means nothing to the user.
        let cause = error.inner();
        let position = format!(" at line {} column {}", cause.line(), cause.column());
        let mut message = error.to_string();
        if message.ends_with(&position) {
            message.truncate(message.len() - position.len());
        }
        message
    })
}

#[doc(hidden)]
pub fn to_json<T: Serialize>(settings: &T) -> String {
    serde_json::to_string(settings).expect("settings that were read from JSON can be written as it")
}
