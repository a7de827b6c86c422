//! A parallel map for work that waits on I/O.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ScopedJoinHandle;

/// Calls `request` for each item, on up to `width` threads, and returns the results in the order
/// of the items. After an error no more items are started, and the earliest error is returned.
pub fn in_parallel<T: Sync, R: Send, E: Send>(
    items: &[T],
    width: usize,
    request: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.len() < 2 || width < 2 {
        return items.iter().map(request).collect();
    }
    let next_index = AtomicUsize::new(0);
    let span = tracing::Span::current();
    let work = || {
        let _entered = span.enter();
        let mut results = Vec::new();
        loop {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else {
                return results;
            };
            let result = request(item);
            if result.is_err() {
                next_index.store(items.len(), Ordering::Relaxed);
            }
            results.push((index, result));
        }
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..width.min(items.len()))
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().flat_map(join).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs two things that wait on I/O at the same time.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    let span = tracing::Span::current();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| span.in_scope(first));
        let second = second();
        (join(first), second)
    })
}

/// Waits for a thread and returns its value. If it panicked, the panic continues on this thread.
pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_the_items() {
        let doubled = in_parallel(&[3, 1, 2], 3, |n| Ok::<_, ()>(n * 2));
        assert_eq!(doubled, Ok(vec![6, 2, 4]));
    }

    #[test]
    fn the_error_of_the_earliest_item_is_returned() {
        let fail_above_one = |n: &u32| if *n > 1 { Err(*n) } else { Ok(()) };
        assert_eq!(in_parallel(&[1, 2, 3, 4], 4, fail_above_one), Err(2));
    }
}
