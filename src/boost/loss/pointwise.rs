//! The losses that depend on one target and one raw score. Each is one small type.

use super::quantile::Sample;
use crate::support::real::Real;

/// A loss, and its first two derivatives by the raw score.
#[derive(Clone, Copy)]
pub(in crate::boost) struct Terms<R> {
    pub loss: R,
    pub gradient: R,
    pub hessian: R,
}

/// A loss of one target and one raw score.
pub(in crate::boost) trait Pointwise: Copy {
    /// The terms at a raw score, for one row or a vector of rows.
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R>;

    /// The part of the loss that `terms` leaves out, because it does not depend on the raw score.
    fn constant(self, _y: f64) -> f64 {
        0.0
    }

    /// The best step for a leaf with these residuals, if Newton's method cannot find it.
    fn refit(self, _residuals: Sample) -> Option<f64> {
        None
    }
}

/// Half the squared error.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct SquaredError;

impl Pointwise for SquaredError {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let error = raw - y;
        Terms { loss: error * error * 0.5, gradient: error, hessian: y.splat_like(1.0) }
    }
}

/// The pinball loss, whose minimum is at a quantile. Twice that of the median is the absolute error.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Pinball {
    pub level: f64,
    pub factor: f64,
    /// Whether a row that is predicted exactly has no gradient, instead of that of a row predicted too low.
    pub rests_at_target: bool,
}

impl Pointwise for Pinball {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let too_high = y.splat_like(self.factor * (1.0 - self.level));
        let too_low = y.splat_like(-self.factor * self.level);
        let at_target = if self.rests_at_target { y.splat_like(0.0) } else { too_low };
        let gradient = raw.if_above(y, too_high, y.if_above(raw, too_low, at_target));
        Terms { loss: gradient * (raw - y), gradient, hessian: y.splat_like(1.0) }
    }

    fn refit(self, residuals: Sample) -> Option<f64> {
        Some(residuals.quantile(self.level))
    }
}

/// Half the squared error up to `delta`, and a straight line beyond.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Huber {
    pub delta: f64,
}

impl Pointwise for Huber {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let error = raw - y;
        let gradient = error.larger(y.splat_like(-self.delta)).smaller(y.splat_like(self.delta));
        Terms { loss: gradient * (error - gradient * 0.5), gradient, hessian: y.splat_like(1.0) }
    }

    /// Friedman's one step from the median.
    fn refit(self, residuals: Sample) -> Option<f64> {
        let median = residuals.quantile(0.5);
        Some(median + residuals.mean(|residual| (residual - median).clamp(-self.delta, self.delta)))
    }
}

/// Half the Poisson deviance. The raw score is the logarithm of the mean.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Poisson;

impl Pointwise for Poisson {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let mean = raw.portable_exp();
        Terms { loss: mean - y * raw, gradient: mean - y, hessian: mean }
    }

    fn constant(self, y: f64) -> f64 {
        y * y.portable_ln() - y
    }
}

/// Half the gamma deviance. The raw score is the logarithm of the mean.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Gamma;

impl Pointwise for Gamma {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let ratio = y * (raw * -1.0).portable_exp();
        Terms { loss: raw + ratio, gradient: ratio.out_of(1.0), hessian: ratio }
    }

    fn constant(self, y: f64) -> f64 {
        -y.portable_ln() - 1.0
    }
}

/// Half the Tweedie deviance, for a power strictly between Poisson's 1 and gamma's 2.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Tweedie {
    pub power: f64,
}

impl Pointwise for Tweedie {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let [rise, fall] = [2.0 - self.power, self.power - 1.0];
        let rising = (raw * rise).portable_exp();
        let falling = y * (raw * -fall).portable_exp();
        Terms {
            loss: rising * rise.recip() + falling * fall.recip(),
            gradient: rising - falling,
            hessian: rising * rise + falling * fall,
        }
    }

    fn constant(self, y: f64) -> f64 {
        let [rise, fall] = [2.0 - self.power, self.power - 1.0];
        if y > 0.0 { -(rise * y.portable_ln()).portable_exp() / (rise * fall) } else { 0.0 }
    }
}

/// The log loss of two classes, 0 and 1. The raw score is the log odds of class 1.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Logistic;

impl Pointwise for Logistic {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        // Everything is worked out from the log odds of the wrong class, so that a small error keeps its digits.
        let [zero, one] = [y.splat_like(0.0), y.splat_like(1.0)];
        let sign = (y * 2.0).out_of(1.0);
        let wrong = raw * sign;
        let odds = wrong.smaller(zero - wrong).portable_exp();
        let likelier = one / (odds + 1.0);
        let rarer = odds * likelier;
        Terms {
            loss: wrong.larger(zero) + (odds + 1.0).portable_ln(),
            gradient: sign * wrong.if_above(zero, likelier, rarer),
            hessian: likelier * rarer,
        }
    }
}

/// AdaBoost's loss of two classes. The raw score is the log odds here too, which is twice the textbook's score. The
/// derivatives are both doubled, which gives the textbook's gradient and the same Newton step.
#[derive(Debug, Clone, Copy)]
pub(in crate::boost) struct Exponential;

impl Pointwise for Exponential {
    #[inline(always)]
    fn terms<R: Real>(self, y: R, raw: R) -> Terms<R> {
        let sign = (y * 2.0).out_of(1.0);
        let loss = (raw * sign * 0.5).portable_exp();
        Terms { loss, gradient: sign * loss, hessian: loss * 0.5 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the derivatives against differences, and that a perfect prediction has no loss.
    fn check(loss: impl Pointwise, y: f64, perfect: f64) {
        const STEP: f64 = 1e-5;
        for raw in [-1.3, 0.2, 2.9] {
            let [below, at, above] = [raw - STEP, raw, raw + STEP].map(|raw| loss.terms(y, raw));
            assert!(((above.loss - below.loss) / (2.0 * STEP) - at.gradient).abs() < 1e-6);
            let curvature = (above.gradient - below.gradient) / (2.0 * STEP);
            assert!(curvature == 0.0 || (curvature - at.hessian).abs() < 1e-6);
        }
        assert!((loss.terms(y, perfect).loss + loss.constant(y)).abs() < 1e-12);
    }

    #[test]
    fn derivatives_match_differences() {
        check(SquaredError, 2.0, 2.0);
        check(Pinball { level: 0.2, factor: 1.0, rests_at_target: false }, 2.0, 2.0);
        check(Huber { delta: 1.0 }, 2.0, 2.0);
        check(Poisson, 3.0, 3f64.ln());
        check(Poisson, 0.0, -50.0);
        check(Gamma, 3.0, 3f64.ln());
        check(Tweedie { power: 1.3 }, 3.0, 3f64.ln());
        check(Logistic, 1.0, 50.0);
        check(Logistic, 0.0, -50.0);
    }
}
