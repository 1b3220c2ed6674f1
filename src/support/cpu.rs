//! Runs a hot loop with the widest vectors that this CPU has.
//!
//! A wheel must run on any CPU, so each loop is written once, generic over a SIMD token, and compiled for every
//! instruction set. `vectorised!` picks the copy at run time. Call it once for a node or a block of rows, not for
//! each row, since the copy cannot be inlined into its caller.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The vectors that every CPU of this architecture has.
#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;

/// The token of those vectors, for code that would gain nothing from wider ones.
#[inline]
pub(crate) fn baseline() -> Baseline {
    #[cfg(target_arch = "x86_64")]
    return Level::baseline().as_sse2().expect("every x86-64 CPU has SSE2");
    #[cfg(target_arch = "aarch64")]
    return Level::baseline().as_neon().expect("every 64-bit Arm CPU has Neon");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return Baseline::new();
}

/// Proof that the CPU has an instruction set. Each costs a copy of the kernels, so there are only three.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Token {
    Portable(Baseline),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
}

/// An instruction set that this CPU is known to have. The choice affects speed alone.
#[derive(Debug, Clone, Copy)]
pub struct Cpu(pub(crate) Token);

impl PartialEq for Cpu {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Default for Cpu {
    /// The best one, or the one that the environment variable `QUICKWOOD_CPU` names, if the CPU has it.
    fn default() -> Self {
        static CHOSEN: LazyLock<Cpu> = LazyLock::new(|| {
            let available = Cpu::available();
            let widest = &available[available.len() - 1];
            let wanted = std::env::var("QUICKWOOD_CPU").unwrap_or_default();
            *available.iter().find(|cpu| cpu.name() == wanted).unwrap_or(widest)
        });
        *CHOSEN
    }
}

impl Cpu {
    /// Every instruction set that can run here, from the narrowest to the widest.
    pub fn available() -> Vec<Self> {
        let level = Level::new();
        let tokens = [
            Some(Token::Portable(baseline())),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Token::Avx512),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// `"portable"`, `"avx2"` or `"avx512"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Portable(_) => "portable",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
        }
    }
}

/// Whether one instruction can pick bytes from a vector by a list of positions. SSE2 has none that can.
#[inline(always)]
pub(crate) fn can_shuffle<S: fearless_simd::Simd>() -> bool {
    cfg!(target_arch = "aarch64") || size_of::<S::u8s>() > 16
}

/// Evaluates an expression in a function of its own that may use the instructions of the token `$simd`. All
/// that it calls with vectors must be `#[inline(always)]`.
macro_rules! kernel {
    ($simd:expr, $work:expr) => {
        $crate::support::cpu::outlined(
            $simd,
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use kernel;

/// The function of [`kernel!`]. Inlining it would merge many kernels into one, whose registers then spill.
#[inline(never)]
pub(crate) fn outlined<S: fearless_simd::Simd, T>(simd: S, work: impl FnOnce() -> T) -> T {
    simd.vectorize(work)
}

/// Evaluates an expression as a [`kernel!`] for a [`Cpu`], perhaps with `$simd` naming its token.
macro_rules! vectorised {
    ($cpu:expr, $simd:ident => $work:expr) => {
        match $cpu.0 {
            $crate::support::cpu::Token::Portable($simd) => $crate::support::cpu::kernel!($simd, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::support::cpu::Token::Avx2($simd) => $crate::support::cpu::kernel!($simd, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::support::cpu::Token::Avx512($simd) => $crate::support::cpu::kernel!($simd, $work),
        }
    };
    ($cpu:expr, $work:expr) => {
        $crate::support::cpu::vectorised!($cpu, simd => $work)
    };
}
pub(crate) use vectorised;
