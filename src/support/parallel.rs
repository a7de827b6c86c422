//! A parallel map for work that waits on I/O.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Does `request` for each item, several at a time, and stops at the first error. The results are in order.
pub fn in_parallel<T: Sync, R: Send, E: Send>(
    items: &[T],
    width: usize,
    request: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.len() < 2 || width < 2 {
        return items.iter().map(request).collect();
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        while let Some(at) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|at| *at < items.len())
        {
            let result = request(&items[at]);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.push((at, result));
        }
        results
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..width.min(items.len()))
            .map(|_| scope.spawn(work))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
