//! A loss to second order.

use crate::linalg::Matrix;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curvature {
    Exact,
    /// Never indefinite. On Asimov data, at their own parameters, it is the Fisher information.
    GaussNewton,
}

/// The loss at one point, with the own factors profiled, and its derivatives.
#[derive(Clone, Debug)]
pub struct Expansion {
    pub loss: f64,
    pub gradient: Vec<f64>,
    pub hessian: Matrix,
}
