use crate::datum::Datum;

/// A batch's ids in one buffer, so that its datums can be freed before it is answered.
#[derive(Debug, Default)]
pub(crate) struct Ids {
    bytes: Vec<u8>,
    lens: Vec<usize>,
}

impl Ids {
    #[inline]
    pub(crate) fn push(&mut self, datum: &Datum) {
        let id = datum.id_bytes();
        self.bytes.extend_from_slice(id);
        self.lens.push(id.len());
    }

    /// Keeps the memory, for the next batch.
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.lens.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.lens.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.bytes.as_slice();
        self.lens
            .iter()
            .map(move |&len| rest.split_off(..len).unwrap_or_default())
    }
}
