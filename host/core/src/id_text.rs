//! Ids as decimal text in JSON, whose readers may round a number above 2^53. The store keeps numbers.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: Serialize + ToString, S: Serializer>(id: &T, to: S) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() { to.serialize_str(&id.to_string()) } else { id.serialize(to) }
}

pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    if !from.is_human_readable() {
        return T::deserialize(from);
    }
    let number: u64 = String::deserialize(from)?.parse().map_err(D::Error::custom)?;
    T::deserialize(serde_json::Value::from(number)).map_err(D::Error::custom)
}
