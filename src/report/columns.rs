//! Builds a record batch from rows, one column at a time.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray},
    datatypes::{Field, Schema},
};

use crate::Result;

pub struct Columns<'r, R> {
    rows: &'r [R],
    fields: Vec<Field>,
    arrays: Vec<ArrayRef>,
}

impl<'r, R> Columns<'r, R> {
    pub fn of(rows: &'r [R]) -> Self {
        Self { rows, fields: Vec::new(), arrays: Vec::new() }
    }

    pub fn column(mut self, name: &str, nullable: bool, array: ArrayRef) -> Self {
        self.fields.push(Field::new(name, array.data_type().clone(), nullable));
        self.arrays.push(array);
        self
    }

    pub fn text<T: AsRef<str>>(self, name: &str, value: impl Fn(&'r R) -> T) -> Self {
        let array = StringArray::from_iter_values(self.rows.iter().map(value));
        self.column(name, false, Arc::new(array))
    }

    pub fn optional_text<T: AsRef<str>>(self, name: &str, value: impl Fn(&'r R) -> Option<T>) -> Self {
        let array: StringArray = self.rows.iter().map(value).collect();
        self.column(name, true, Arc::new(array))
    }

    pub fn long(self, name: &str, value: impl Fn(&R) -> i64) -> Self {
        let array = Int64Array::from_iter_values(self.rows.iter().map(value));
        self.column(name, false, Arc::new(array))
    }

    pub fn optional_long(self, name: &str, value: impl Fn(&R) -> Option<i64>) -> Self {
        let array: Int64Array = self.rows.iter().map(value).collect();
        self.column(name, true, Arc::new(array))
    }

    /// A wall clock, given in milliseconds as if it were UTC.
    pub fn wall_clock(self, name: &str, value: impl Fn(&R) -> Option<i64>) -> Self {
        let array: TimestampMillisecondArray = self.rows.iter().map(value).collect();
        self.column(name, true, Arc::new(array))
    }

    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(Arc::new(Schema::new(self.fields)), self.arrays)?)
    }
}
