//! Arithmetic on short lists of numbers, such as the rows of a contingency table.

/// Adds each cell of `row` to the matching cell of `totals`.
#[inline]
pub fn add_to(totals: &mut [f64], row: &[f64]) {
    debug_assert_eq!(totals.len(), row.len());
    for (total, cell) in totals.iter_mut().zip(row) {
        *total += cell;
    }
}

#[inline]
pub fn sum(row: &[f64]) -> f64 {
    row.iter().sum()
}

/// The index of the largest value, or of the first if several tie. It is 0 if there are no values.
pub fn argmax(values: impl IntoIterator<Item = f64>) -> usize {
    let mut best_index = 0;
    let mut best_value = f64::NEG_INFINITY;
    for (index, value) in values.into_iter().enumerate() {
        if value > best_value {
            best_index = index;
            best_value = value;
        }
    }
    best_index
}
