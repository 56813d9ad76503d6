use std::ops::Range;
use std::sync::Arc;

/// The indices of some of a batch's messages, in order. The usual, unbroken one allocates nothing.
#[derive(Debug, Clone)]
pub(crate) struct Subset {
    /// The indices themselves or, with a list, the positions in it.
    range: Range<usize>,
    list: Option<Arc<[usize]>>,
}

impl Subset {
    pub(crate) fn range(range: Range<usize>) -> Self {
        Self { range, list: None }
    }

    /// `None` if there are no indices.
    pub(super) fn of(sorted: Vec<usize>) -> Option<Self> {
        let range = *sorted.first()?..sorted.last()? + 1;
        if range.len() == sorted.len() {
            return Some(Self::range(range));
        }
        Some(Self {
            range: 0..sorted.len(),
            list: Some(sorted.into()),
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    #[inline]
    pub(crate) fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator + Clone {
        let list = self.list.as_deref();
        let index = move |at: usize| list.map_or(at, |list| list[at]);
        self.range.clone().map(index)
    }

    /// The subset must not be empty.
    #[inline]
    pub(crate) fn first(&self) -> usize {
        let at = self.range.start;
        self.list.as_ref().map_or(at, |list| list[at])
    }
}
