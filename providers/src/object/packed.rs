//! Keeps JSON as text while it is not in use. A parsed tree takes over ten times the memory, and a plan holds every
//! object that it will write.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value in the form of JSON text.
#[derive(Clone)]
pub(crate) struct Packed<T>(Box<str>, PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Packed<T> {
        Packed(serde_json::to_string(value).expect("the keys of JSON are strings").into(), PhantomData)
    }

    pub fn unpack(&self) -> T {
        let mut text = serde_json::Deserializer::from_str(&self.0);
        // The value was in memory before, so its depth is safe.
        text.disable_recursion_limit();
        T::deserialize(&mut text).expect("the text was made from this type")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_comes_back_unchanged() {
        let deep = (0..190).fold(json!(1), |inner, _| json!({"properties": inner}));
        let value = json!({"z": [0.1 + 0.2, 1.0, f64::MIN_POSITIVE, u64::MAX], "a": "\u{0}\u{2028}", "deep": deep});
        assert_eq!(Packed::new(&value).unpack().to_string(), value.to_string());
    }
}
