//! Runs a hot loop with the widest vectors that this CPU has.
#![allow(unsafe_code)]

use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// An instruction set that this CPU is known to have. The choice affects speed alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpu(Level);

impl Default for Cpu {
    /// The best one, or the one that the environment variable `QUICKWOOD_CPU` names, if the CPU has it.
    fn default() -> Self {
        static CHOSEN: LazyLock<Cpu> = LazyLock::new(|| {
            let (all, wanted) = (Cpu::available(), std::env::var("QUICKWOOD_CPU").unwrap_or_default());
            *all.iter().find(|cpu| cpu.name() == wanted).unwrap_or(&all[all.len() - 1])
        });
        *CHOSEN
    }
}

impl Cpu {
    /// Every instruction set that can run here, from the narrowest to the widest.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt") {
                let widest = has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "fma", "f16c");
                let all = [Self(Level::Portable), Self(Level::Avx2), Self(Level::Avx512)];
                return all[..2 + usize::from(widest)].to_vec();
            }
        }
        vec![Self(Level::Portable)]
    }

    /// `"portable"`, `"avx2"` or `"avx512"`.
    pub fn name(self) -> &'static str {
        ["portable", "avx2", "avx512"][self.0 as usize]
    }

    /// Calls `work`, which must be `#[inline(always)]`, as must all that it calls, to gain anything.
    #[inline(always)]
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            Level::Portable => portable(work),
            // SAFETY: only `available` makes this level, after detecting each feature that `avx2` enables.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2(work) },
            // SAFETY: likewise for `avx512`.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512(work) },
        }
    }
}

#[inline(never)]
fn portable<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl")]
fn avx512<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Evaluates an expression under [`Cpu::run`].
macro_rules! vectorised {
    ($cpu:expr, $work:expr) => {
        $cpu.run(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use vectorised;
