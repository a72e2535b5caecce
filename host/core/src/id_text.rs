//! Ids as decimal text in JSON, whose readers may round a number above 2^53.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<T: std::fmt::Display, S: Serializer>(id: &T, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(id)
}

pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let number: u64 = String::deserialize(from)?.parse().map_err(D::Error::custom)?;
    T::deserialize(serde_json::Value::from(number)).map_err(D::Error::custom)
}
