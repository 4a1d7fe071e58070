//! Thrift values as trees of numbered fields, so that what we do not know goes back to the server as it came.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier,
    TStructIdentifier, TType,
};

const DEEPEST: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Struct(pub BTreeMap<i16, Value>);

impl<const N: usize> From<[(i16, Value); N]> for Struct {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self(fields.into())
    }
}

pub(super) fn text(text: &str) -> Value {
    Value::Bytes(text.into())
}

pub(super) fn texts<T: AsRef<str>>(items: &[T]) -> Value {
    Value::List(TType::String, items.iter().map(|item| text(item.as_ref())).collect())
}

pub(super) fn text_map(entries: &[(&str, &str)]) -> Value {
    Value::Map(TType::String, TType::String, entries.iter().map(|(key, value)| (text(key), text(value))).collect())
}

pub(super) fn record<const N: usize>(fields: [(i16, Value); N]) -> Value {
    Value::Struct(fields.into())
}

fn malformed(how: &str) -> thrift::Error {
    thrift::new_protocol_error(thrift::ProtocolErrorKind::InvalidData, how)
}

impl Value {
    /// The value at the end of a path of fields.
    pub(super) fn at(&self, path: &[i16]) -> Option<&Self> {
        path.iter().try_fold(self, |value, id| match value {
            Self::Struct(fields) => fields.0.get(id),
            _ => None,
        })
    }

    pub(super) fn text_at(&self, path: &[i16]) -> Option<&str> {
        match self.at(path)? {
            Self::Bytes(bytes) => std::str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub(super) fn integer_at(&self, path: &[i16]) -> Option<i64> {
        match self.at(path)? {
            Self::I32(number) => Some((*number).into()),
            Self::I64(number) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn items_at(&self, path: &[i16]) -> &[Self] {
        match self.at(path) {
            Some(Self::List(_, items)) => items,
            _ => &[],
        }
    }

    /// A value of the map of texts at `path`.
    pub(super) fn look_up(&self, path: &[i16], key: &str) -> Option<&str> {
        let Self::Map(_, _, entries) = self.at(path)? else { return None };
        entries.iter().find(|(name, _)| name.text_at(&[]) == Some(key))?.1.text_at(&[])
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        let depth = depth.checked_sub(1).ok_or_else(|| malformed("its values are nested too deeply"))?;
        let items = |input: &mut dyn TInputProtocol, kind, size: i32| {
            (0..size).map(|_| Self::read(input, kind, depth)).collect::<thrift::Result<_>>()
        };
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read_within(input, depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                Self::List(element_type, items(input, element_type, size)?)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                Self::Set(element_type, items(input, element_type, size)?)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let (keys, values) = map.key_type.zip(map.value_type).ok_or_else(|| malformed("a map has no types"))?;
                let entry = |_| Ok((Self::read(input, keys, depth)?, Self::read(input, values, depth)?));
                Self::Map(keys, values, (0..map.size).map(entry).collect::<thrift::Result<_>>()?)
            }
            _ => return Err(malformed("a value is of a type that Hive does not use")),
        })
    }

    /// The binary protocol writes nothing at the end of a container.
    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        let size = |count: usize| i32::try_from(count).map_err(|_| malformed("a list is too long"));
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(value) => output.write_bytes(value),
            Self::Struct(value) => value.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, size(items.len())?))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, size(items.len())?))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(keys, values, entries) => {
                output.write_map_begin(&TMapIdentifier::new(*keys, *values, size(entries.len())?))?;
                entries.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
        }
    }
}

impl Struct {
    pub(super) fn read(input: &mut dyn TInputProtocol) -> thrift::Result<Self> {
        Self::read_within(input, DEEPEST)
    }

    fn read_within(input: &mut dyn TInputProtocol, depth: usize) -> thrift::Result<Self> {
        let mut fields = BTreeMap::new();
        input.read_struct_begin()?;
        loop {
            let field = input.read_field_begin()?;
            let Some(id) = field.id.filter(|_| field.field_type != TType::Stop) else { break };
            fields.insert(id, Value::read(input, field.field_type, depth)?);
        }
        input.read_struct_end().map(|()| Self(fields))
    }

    pub(super) fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
            value.write(output)?;
        }
        output.write_field_stop()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, vec},
        prelude::*,
        test_runner::RngSeed,
    };
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::Bool),
            any::<i8>().prop_map(Value::I8),
            any::<i16>().prop_map(Value::I16),
            any::<i32>().prop_map(Value::I32),
            any::<i64>().prop_map(Value::I64),
            (-1e9..1e9).prop_map(Value::Double),
            vec(any::<u8>(), 0..9).prop_map(Value::Bytes),
        ];
        leaf.prop_recursive(4, 40, 4, |inner| {
            prop_oneof![
                btree_map(any::<i16>(), inner.clone(), 0..4).prop_map(|fields| Value::Struct(Struct(fields))),
                (inner.clone(), 0..3_usize).prop_map(|(item, count)| Value::List(item.kind(), vec![item; count])),
                (inner.clone(), 0..3_usize).prop_map(|(item, count)| Value::Set(item.kind(), vec![item; count])),
                (inner.clone(), inner, 0..3_usize).prop_map(|(key, item, count)| Value::Map(
                    key.kind(),
                    item.kind(),
                    vec![(key, item); count]
                )),
            ]
        })
    }

    fn encoded(fields: &Struct) -> Vec<u8> {
        let mut bytes = Vec::new();
        fields.write(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        bytes
    }

    fn decoded(bytes: &[u8]) -> thrift::Result<Struct> {
        Struct::read(&mut TBinaryInputProtocol::new(bytes, true))
    }

    #[test]
    fn endless_nesting_is_refused() {
        let error = decoded(&[12, 0, 1].repeat(100_000)).unwrap_err();
        assert!(matches!(error, thrift::Error::Protocol(why) if why.message.contains("nested too deeply")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_field_comes_back_whole_and_no_part_of_one_passes(value in value(), cut in any::<prop::sample::Index>()) {
            let fields = Struct::from([(77, value)]);
            let bytes = encoded(&fields);
            prop_assert_eq!(decoded(&bytes).unwrap(), fields);
            prop_assert!(decoded(&bytes[..cut.index(bytes.len())]).is_err());
        }
    }
}
