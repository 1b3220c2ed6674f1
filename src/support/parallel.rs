//! Threads, cancellation and progress: the only file that knows rayon.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::support::error::{Error, Result};
use crate::support::memory::{CollectFallibly, GrowFallibly, catch_exhaustion, with_capacity};
use crate::support::team::{Seat, Team};

/// How often the supervisor is asked whether to go on. More often would answer Ctrl-C no faster to the eye, and would
/// take Python's GIL more often.
const POLL: Duration = Duration::from_millis(50);

/// Work of fewer steps, of about a nanosecond each, ends before sleeping threads would wake.
pub(crate) const MIN_SHARED_STEPS: usize = 100_000;

/// The number of cores that the calling thread may run on, by its affinity and any quota.
pub(crate) fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What the supervisor and the workers tell each other.
#[derive(Debug, Default)]
struct Signals {
    cancelled: AtomicBool,
    trees_grown: AtomicUsize,
}

/// The threads that a piece of work may use, and its link to whoever may cancel it.
#[derive(Debug, Clone, Copy)]
pub struct Control<'a> {
    threads: usize,
    /// The pool whose threads join the one that calls [`map`](Self::map).
    pool: Option<&'a rayon::ThreadPool>,
    signals: Option<&'a Signals>,
    deadline: Option<Instant>,
}

impl Control<'_> {
    /// Does all the work on the calling thread.
    pub const SERIAL: Control<'static> = Control { threads: 1, pool: None, signals: None, deadline: None };

    /// How many threads [`map`](Self::map) uses.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The same control, for work that is already on its own thread.
    pub fn serial(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// Fails if the work was cancelled, or memory has run out. Long loops call this at least every tenth of a second.
    #[inline]
    pub fn check(self) -> Result<()> {
        match self.signals {
            Some(signals) if signals.cancelled.load(Relaxed) => Err(Error::Cancelled),
            _ if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) => Err(Error::Cancelled),
            _ => crate::support::memory::check(),
        }
    }

    /// The same control, for work that also counts as cancelled from `deadline` on.
    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline: self.deadline.into_iter().chain(deadline).min(), ..self }
    }

    /// Tells the supervisor that one more tree is grown.
    pub(crate) fn count_tree(self) {
        if let Some(signals) = self.signals {
            signals.trees_grown.fetch_add(1, Relaxed);
        }
    }

    /// Runs `work` as the leader of a [`Team`] of at most `size` threads. They are not free for [`map`](Self::map).
    pub(crate) fn with_team<T>(self, size: usize, work: impl FnOnce(&mut Team) -> T) -> T {
        let size = size.min(self.threads);
        let Some(pool) = self.pool.filter(|_| size > 1) else { return work(&mut Team::solo()) };
        let seats: Vec<Seat> = (1..size).map(|_| Seat::default()).collect();
        pool.in_place_scope(|scope| {
            let mut team = Team::new(&seats);
            for (member, seat) in (1..).zip(&seats) {
                scope.spawn(move |_| seat.serve(member));
            }
            work(&mut team)
        })
    }

    /// Applies `work` to each item. Items are started in order, and the results keep that order.
    pub fn map<T, R: Send>(
        self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| work(item))
    }

    /// Like [`map`](Self::map), with scratch space that `init` makes once for each thread.
    pub fn map_with<T, S, R: Send>(
        self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let items = items.into_iter();
        let workers = items.size_hint().1.map_or(self.threads, |most| most.min(self.threads));
        let Some(pool) = self.pool.filter(|_| workers > 1) else {
            let mut scratch = None;
            let mut results = Vec::new();
            for item in items {
                self.check()?;
                results.push_fallibly(work(scratch.get_or_insert_with(&init), item)?);
            }
            return Ok(results);
        };
        // Each thread takes the next item from the queue, until there are none or some item has failed.
        let queue = Mutex::new(items.enumerate());
        let has_failed = AtomicBool::new(false);
        let drain = |share: &mut Share<R>| {
            let mut scratch = None;
            while !has_failed.load(Relaxed) {
                let Some((index, item)) = queue.lock().ok().and_then(|mut queue| queue.next()) else { break };
                let done = catch_exhaustion(|| {
                    self.check()?;
                    let result = work(scratch.get_or_insert_with(&init), item)?;
                    share.results.push_fallibly((index, result));
                    Ok(())
                });
                if let Err(error) = done {
                    has_failed.store(true, Relaxed);
                    share.error = Some((index, error));
                }
            }
        };
        let mut shares: Vec<_> = (0..workers).map(|_| Share { results: Vec::new(), error: None }).collect();
        let (own, others) = shares.split_at_mut(1);
        pool.in_place_scope(|scope| {
            for share in others {
                scope.spawn(|_| drain(share));
            }
            drain(&mut own[0]);
        });
        in_item_order(shares)
    }
}

/// What one thread did of a [`Control::map`], with the index of each item.
struct Share<R> {
    results: Vec<(usize, R)>,
    /// The error that stopped the thread.
    error: Option<(usize, Error)>,
}

/// The results of all the threads, or the error of the earliest item. That is the one that one thread would meet.
fn in_item_order<R>(mut shares: Vec<Share<R>>) -> Result<Vec<R>> {
    let errors = shares.iter_mut().filter_map(|share| share.error.take());
    if let Some((_, earliest)) = errors.min_by_key(|&(index, _)| index) {
        return Err(earliest);
    }
    let mut results = with_capacity(shares.iter().map(|share| share.results.len()).sum());
    results.extend(shares.into_iter().flat_map(|share| share.results));
    results.sort_unstable_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect_fallibly())
}

/// Runs `work` on `threads` threads, of which the caller's is one: it starts while the others wake.
pub fn run<T>(threads: usize, work: impl FnOnce(Control) -> Result<T>) -> Result<T> {
    if threads <= 1 {
        return catch_exhaustion(|| work(Control::SERIAL));
    }
    let pool = pool(threads)?;
    catch_exhaustion(|| work(Control { threads, pool: Some(&pool), ..Control::SERIAL }))
}

/// Runs `work` on `threads` other threads, while the calling thread tells `supervisor` how many trees are
/// grown, twenty times a second. When it answers `false`, the work ends with [`Error::Cancelled`].
pub fn run_supervised<T: Send>(
    threads: usize,
    work: impl FnOnce(Control) -> Result<T> + Send,
    mut supervisor: impl FnMut(usize) -> bool,
) -> Result<T> {
    let threads = threads.max(1);
    let signals = Signals::default();
    let pool = pool(threads)?;
    let control = Control { threads, pool: Some(&pool), signals: Some(&signals), deadline: None };
    let (sender, receiver) = mpsc::channel();
    let result = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(catch_exhaustion(|| work(control)))));
        loop {
            match receiver.recv_timeout(POLL) {
                Ok(result) => return result,
                // The work panicked, and the scope passes that on.
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    if control.check().is_ok() && !supervisor(signals.trees_grown.load(Relaxed)) {
                        signals.cancelled.store(true, Relaxed);
                    }
                }
            }
        }
    });
    if signals.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { result }
}

/// A pool, with the process that started its threads.
struct CachedPool {
    process: u32,
    pool: Rc<rayon::ThreadPool>,
}

impl Drop for CachedPool {
    fn drop(&mut self) {
        // After a fork the threads do not exist, and waking them to end could wait on a lock for ever.
        if self.process != std::process::id() {
            std::mem::forget(Rc::clone(&self.pool));
        }
    }
}

/// Each calling thread keeps its own pool, so callers never queue behind each other or share a lock.
fn pool(threads: usize) -> Result<Rc<rayon::ThreadPool>> {
    thread_local!(static POOL: RefCell<Option<CachedPool>> = const { RefCell::new(None) });
    POOL.with_borrow_mut(|cached| match cached {
        Some(CachedPool { process, pool })
            if *process == std::process::id() && pool.current_num_threads() == threads =>
        {
            Ok(Rc::clone(pool))
        }
        _ => {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .thread_name(|index| format!("quickwood-{index}"))
                .start_handler(|_| crate::support::affinity::widen())
                .build()
                .map_err(|error| Error::OutOfMemory(format!("cannot start {threads} threads: {error}")))?;
            let fresh = CachedPool { process: std::process::id(), pool: Rc::new(pool) };
            Ok(Rc::clone(&cached.insert(fresh).pool))
        }
    })
}
