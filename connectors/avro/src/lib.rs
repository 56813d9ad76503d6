//! A stage that decodes Avro.
