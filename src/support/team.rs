//! Threads that share many very short jobs, such as the steps of growing one boosted tree.
//!
//! Waking a sleeping thread takes longer than such a job, so the *helpers* of a team stay awake, each watching its own
//! *seat*. The *leader* runs ordinary sequential code. To share a job it offers each seat one item, does its own, and
//! takes back any offer that has not been accepted by then. So a helper that has no core to run on delays nobody, and
//! with more threads than cores a team works about as fast as its leader alone.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};
use std::time::Duration;

use crate::support::memory::prefetch;

/// A waiting thread spins this many times, about 20 µs, which spans the usual pause between two jobs.
const SPINS: u32 = 1000;
/// Then it offers its core to other threads this many times, and after that it takes naps.
const YIELDS: u32 = 1000;
const NAP: Duration = Duration::from_micros(50);

/// The states of a seat. Only the leader leaves `IDLE`, and only the helper leaves `ACCEPTED`.
const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const ACCEPTED: u8 = 2;
const DISMISSED: u8 = 3;

/// Does the share of the member with this number.
type Job<'a> = &'a (dyn Fn(usize) + Sync);
/// The same without its lifetime.
type JobAddress = NonNull<dyn Fn(usize) + Sync>;

/// Where the leader and one helper meet. It has a pair of cache lines to itself, since CPUs fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Seat {
    state: AtomicU8,
    /// The offered job. It shares the state's cache line, so the helper gets both in one read.
    job: UnsafeCell<Option<JobAddress>>,
    /// What the job unwound with, for the leader to go on with.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    has_panic: AtomicBool,
}

// SAFETY: the leader writes `job` only while the seat is idle, and the helper reads it only after accepting an offer.
unsafe impl Sync for Seat {}

impl Seat {
    /// The life of the helper with this number, until its team is dropped.
    pub(super) fn serve(&self, member: usize) {
        loop {
            wait_until(|| self.state.load(Relaxed) != IDLE);
            match self.state.compare_exchange(OFFERED, ACCEPTED, Acquire, Relaxed) {
                Ok(_) => {
                    // SAFETY: the leader stored the job before it made the offer, and keeps it alive until it has
                    // seen every accepted seat become idle.
                    let job = unsafe { (*self.job.get()).expect("an offer has a job").as_ref() };
                    // What the job holds is in the leader's cache. Asking for all of it at once overlaps the waits.
                    let start = std::ptr::from_ref(job).cast::<u8>();
                    (0..size_of_val(job) + 63)
                        .step_by(64)
                        .for_each(|offset| prefetch(start.wrapping_add(offset)));
                    self.run(job, member);
                    self.state.store(IDLE, Release);
                }
                Err(DISMISSED) => return,
                Err(_) => {}
            }
        }
    }

    fn run(&self, job: Job, member: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(member))) {
            *self.panic.lock().expect("nothing unwinds under this lock") = Some(panic);
            self.has_panic.store(true, Relaxed);
        }
    }
}

fn wait_until(is_ready: impl Fn() -> bool) {
    let mut attempts = 0u32;
    while !is_ready() {
        match attempts.checked_sub(SPINS) {
            None => std::hint::spin_loop(),
            Some(..YIELDS) => std::thread::yield_now(),
            Some(_) => std::thread::sleep(NAP),
        }
        attempts = attempts.saturating_add(1);
    }
}

/// The leader's handle on its helpers.
pub(crate) struct Team<'a> {
    seats: &'a [Seat],
}

impl<'a> Team<'a> {
    /// The calling thread alone.
    pub fn solo() -> Self {
        Self::new(&[])
    }

    pub(super) fn new(seats: &'a [Seat]) -> Self {
        Self { seats }
    }

    /// The number of members, the leader included.
    pub fn size(&self) -> usize {
        1 + self.seats.len()
    }

    /// Applies `work` to each item. Item `i` goes to member `i % size` if that is awake, so that data which is
    /// always passed at one position stays in one core's cache. What changes from job to job is best moved into `work`.
    pub fn for_each<I: Send>(&mut self, items: &mut [I], work: impl Fn(&mut I) + Sync) {
        let n_members = self.size().min(items.len());
        if n_members <= 1 {
            return items.iter_mut().for_each(work);
        }
        let len = items.len();
        let first = AtomicPtr::new(items.as_mut_ptr());
        self.share(n_members, &move |member| {
            for index in (member..len).step_by(n_members) {
                // SAFETY: the index is in range, each belongs to one member, and each member's share is done once.
                // A lock for each item would double the cost of sharing a job.
                work(unsafe { &mut *first.load(Relaxed).add(index) });
            }
        });
    }

    /// Runs `job` once for each member number, and returns or unwinds only when all have ended.
    fn share(&mut self, n_members: usize, job: Job) {
        let seats = &self.seats[..n_members - 1];
        for seat in seats {
            // SAFETY: the seat is idle, so its helper does not read this. The job's lifetime is forgotten, but this
            // function does not end, even by unwinding, while a helper may still use it.
            unsafe { *seat.job.get() = Some(std::mem::transmute::<Job, JobAddress>(job)) };
            seat.state.store(OFFERED, Release);
        }
        let mut outcome = catch_unwind(AssertUnwindSafe(|| job(0)));
        for (member, seat) in (1..).zip(seats) {
            let is_unclaimed = seat.state.load(Relaxed) == OFFERED;
            if is_unclaimed && seat.state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok() {
                seat.run(job, member);
            }
        }
        for seat in seats {
            wait_until(|| seat.state.load(Acquire) == IDLE);
            if seat.has_panic.load(Relaxed) {
                seat.has_panic.store(false, Relaxed);
                outcome = seat.panic.lock().ok().and_then(|mut panic| panic.take()).map_or(outcome, Err);
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        self.seats.iter().for_each(|seat| seat.state.store(DISMISSED, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use crate::support::error::Error;
    use crate::support::memory::zeros;
    use crate::support::parallel::{Control, run};

    #[test]
    fn every_item_is_worked_on_once_in_each_job() {
        for threads in [1, 2, 5] {
            let mut counts = [0; 7];
            let count = |control: Control| {
                control.with_team(threads, |team| {
                    (0..2000).for_each(|_| team.for_each(&mut counts, |n| *n += 1))
                });
                Ok(())
            };
            run(threads, count).unwrap();
            assert_eq!(counts, [2000; 7]);
        }
    }

    #[test]
    fn a_failure_in_any_member_reaches_the_leader() {
        for failing in 0..3 {
            let mut sizes = [1; 3];
            sizes[failing] = usize::MAX / 2;
            let outcome = run(3, |control| {
                control.with_team(3, |team| team.for_each(&mut sizes, |&mut len| drop(zeros::<u64>(len))));
                Ok(())
            });
            assert!(matches!(outcome, Err(Error::OutOfMemory(_))));
        }
    }
}
