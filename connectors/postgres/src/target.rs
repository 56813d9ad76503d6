//! A table together with the user's rules for it, which turns an action into a row of values.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use udsink_core::Poison;
use udsink_core::connector::truncate;

use crate::action::RowAction;
use crate::catalog::{Column, Source, Table, UniqueKey};
use crate::value::{Encoded, Kind};

/// What the user chose.
#[derive(Debug, Clone, Default)]
pub(crate) struct Rules {
    pub(crate) key: Option<Vec<String>>,
    pub(crate) version: Option<String>,
    pub(crate) keeps_first: bool,
    pub(crate) ignores_unknown_fields: bool,
}

/// Columns are named by their positions in the table.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) table: Table,
    pub(crate) rules: Rules,
    /// Empty if the table has none.
    pub(crate) key: Vec<usize>,
    pub(crate) version: Option<usize>,
    /// Whether all rows must be written in the order sent, and not only each row's own versions.
    pub(crate) is_ordered: bool,
    /// Whether two rows have the same key only if their keys are encoded in the same way.
    pub(crate) has_plain_key: bool,
    /// The columns that a message may set, by name.
    writable: HashMap<String, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Insert,
    Upsert,
    Delete,
}

/// What a row has for a column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Cell<'a> {
    Absent,
    Null,
    Value(Encoded<'a>),
}

#[derive(Debug)]
pub(crate) struct Row<'a> {
    pub(crate) operation: Operation,
    /// One for each of the table's columns.
    pub(crate) cells: Vec<Cell<'a>>,
}

impl<'a> Cell<'a> {
    pub(crate) fn is_present(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    pub(crate) fn value(&self) -> Option<&Encoded<'a>> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

impl Target {
    /// The error says how the table and the rules disagree.
    pub(crate) fn new(table: Table, rules: Rules) -> Result<Self, String> {
        let unique = find_key(&table, &rules)?;
        let names = unique.map_or(&[][..], |unique| &unique.columns);
        let key = Vec::from_iter(names.iter().filter_map(|name| table.position(name)));
        let has_one_spelling = |&at: &usize| table.columns[at].value_type.has_one_spelling;
        let has_plain_key = key.iter().all(has_one_spelling)
            && !unique.is_some_and(|unique| unique.are_nulls_equal);

        // An index that includes the key can only ever compare a row with itself.
        let relates_rows = |other: &UniqueKey| {
            let includes_key = names.iter().all(|name| other.columns.contains(name));
            other.is_exclusion || names.is_empty() || !includes_key
        };
        let is_ordered = table.has_triggers
            || table.refers_to_itself
            || table.unique_keys.iter().any(relates_rows)
            || !has_plain_key;

        let mut writable = HashMap::default();
        for (at, column) in table.columns.iter().enumerate() {
            let is_writable = match column.source {
                Source::Plain | Source::IdentityByDefault => true,
                // An insert can set it, but an update cannot.
                Source::IdentityAlways => key.contains(&at),
                Source::Generated => false,
            };
            if is_writable {
                writable.insert(column.name.clone(), at);
            }
        }
        let version = rules.version.as_ref();
        let version = version.map(|name| find_version(&table, &writable, name));
        Ok(Self {
            version: version.transpose()?,
            table,
            rules,
            key,
            is_ordered,
            has_plain_key,
            writable,
        })
    }

    pub(crate) fn column(&self, at: usize) -> &Column {
        &self.table.columns[at]
    }

    /// Whether a row is found by this column, or judged by it.
    pub(crate) fn is_key_or_version(&self, at: usize) -> bool {
        self.key.contains(&at) || self.version == Some(at)
    }

    pub(crate) fn row<'a>(&self, action: &'a RowAction) -> Result<Row<'a>, Poison> {
        let mut cells = vec![Cell::Absent; self.table.columns.len()];
        for field in action.row.fields() {
            let name = field.name();
            let at = match self.writable.get(&*name) {
                Some(&at) if action.is_delete && !self.is_key_or_version(at) => continue,
                Some(&at) => at,
                None if action.is_delete || self.rules.ignores_unknown_fields => continue,
                None => return Err(self.no_column(&name)),
            };
            if cells[at].is_present() {
                let reason = format!("the field {name:?} is there twice");
                return Err(Poison::new(reason).kind("duplicate_column"));
            }
            let value = self.column(at).encode(field.json())?;
            cells[at] = value.map_or(Cell::Null, Cell::Value);
        }
        let operation = self.operation(action, &cells)?;
        if let Some(at) = self.version.filter(|_| operation != Operation::Insert) {
            let version = cells[at]
                .value()
                .ok_or_else(|| self.missing(at, "version"))?;
            let column = self.column(at);
            let checked = column.value_type.check_version(version);
            checked.map_err(|refusal| column.refuse(&version.to_string(), refusal))?;
        }
        Ok(Row { operation, cells })
    }

    fn operation(&self, action: &RowAction, cells: &[Cell<'_>]) -> Result<Operation, Poison> {
        if !action.is_delete {
            let has_key = !self.key.is_empty() && self.key.iter().all(|&at| cells[at].is_present());
            return Ok(if has_key {
                Operation::Upsert
            } else {
                Operation::Insert
            });
        }
        if self.key.is_empty() {
            let reason = format!("{} has no primary key to delete by", self.table.name);
            return Err(Poison::new(reason).kind("no_key").suspected());
        }
        match self.key.iter().find(|&&at| cells[at].value().is_none()) {
            Some(&at) => Err(self.missing(at, "key")),
            None => Ok(Operation::Delete),
        }
    }

    /// A hash of the row's key, if it has one.
    pub(crate) fn key_of_row(&self, row: &Row<'_>) -> Option<u64> {
        hash_key(self.key.iter().map(|&at| row.cells[at].value()))
    }

    /// Like [`key_of_row`](Self::key_of_row), without the work of encoding the other fields.
    pub(crate) fn key_of_action(&self, action: &RowAction) -> Option<u64> {
        hash_key(self.key.iter().map(|&at| {
            let column = self.column(at);
            let field = action
                .row
                .fields()
                .find(|field| field.name() == column.name)?;
            column.encode(field.json()).ok()?
        }))
    }

    fn no_column(&self, field: &str) -> Poison {
        let table = &self.table.name;
        let reason = match self.table.position(field) {
            Some(_) => format!("{table} generates its column {field:?}, so no message may set it"),
            None => format!(
                "{table} has no column for the field {:?}",
                truncate(field, 100)
            ),
        };
        Poison::new(reason).kind("unknown_column")
    }

    fn missing(&self, at: usize, role: &str) -> Poison {
        let name = &self.column(at).name;
        let reason = format!("the row has no value for {name:?}, which is its {role}");
        Poison::new(reason).kind("missing_value")
    }
}

fn hash_key<'a>(
    parts: impl ExactSizeIterator<Item = Option<impl Borrow<Encoded<'a>>>>,
) -> Option<u64> {
    if parts.len() == 0 {
        return None;
    }
    let mut hasher = FixedState::default().build_hasher();
    for part in parts {
        match part?.borrow() {
            // A `char(n)` ignores spaces at the end.
            Encoded::Text(text) => text.trim_end_matches(' ').hash(&mut hasher),
            value => value.hash(&mut hasher),
        }
    }
    Some(hasher.finish())
}

fn find_key<'a>(table: &'a Table, rules: &Rules) -> Result<Option<&'a UniqueKey>, String> {
    let name = &table.name;
    let mut keys = table.unique_keys.iter();
    let Some(mut wanted) = rules.key.clone() else {
        let primary = keys.find(|key| key.is_primary);
        if primary.is_none() && (rules.version.is_some() || rules.keeps_first) {
            return Err(format!(
                "{name} has no primary key: add one, or name a unique key"
            ));
        }
        return Ok(primary);
    };
    wanted.sort();
    match keys.find(|key| key.is_plain && key.columns == wanted) {
        Some(key) => Ok(Some(key)),
        None => Err(format!(
            "{name} has no unique index on exactly ({}): add one",
            wanted.join(", ")
        )),
    }
}

fn find_version(
    table: &Table,
    writable: &HashMap<String, usize>,
    name: &str,
) -> Result<usize, String> {
    let Some(&at) = writable.get(name) else {
        return Err(format!(
            "{} has no column {name:?} for the version",
            table.name
        ));
    };
    let value_type = &table.columns[at].value_type;
    let is_time = matches!(value_type.kind, Kind::Timestamp { .. } | Kind::Date);
    let is_number = matches!(
        value_type.kind,
        Kind::Integer { .. } | Kind::Numeric { .. } | Kind::Double
    );
    if value_type.delimiter.is_none() && (is_time || is_number) {
        return Ok(at);
    }
    Err(format!(
        "{}.{name} has the type {}, and a version must be a timestamp, a date, an integer, a \
        numeric or a double",
        table.name, value_type.declared
    ))
}
