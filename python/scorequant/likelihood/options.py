"""The profiler's tolerances and efforts, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProfilerOptions:
    """Heights are log likelihoods. A parameter's unit changes the height by about one."""

    # Heights.
    tolerance: float = 1e-8  # the predicted gain that ends an ascent; its last step squares it
    tight: float = 1e-10  # the same at the maximum, whose parameters are reported
    rough: float = 1e-6  # the same for a restart, which only has to name its basin
    coarse: float = 0.03  # the same for a point that only has to be seen to lie far below
    equal: float = 1e-7  # two ascents to one maximum end closer than this
    noise_factor: float = 30.0  # a search tries enough points to meet this multiple of the noise
    flat: float = 1e-5  # a ridge may vary this much: the default error of an ODE solver
    agreement: float = 1e-4  # starts that end this close have found the same height
    distinct: float = 1e-2  # a difference that could change a printed result
    rival: float = 10.0  # a maximum further below shapes no confidence set up to four sigma
    hopeless: float = 1e4  # a neighbour's solution that starts this far below is on no branch here
    unbounded: float = 1e30  # no data have such a height
    leap: float = 1.0  # a rise above all earlier heights that is checked for being a spike
    nudge: float = 1e-6  # the share of the way to the last record at which that check looks

    # One ascent.
    base_steps: int = 40  # an ascent of unit effort gets this many steps, and some more ...
    steps_per_parameter: int = 3  # ... because updates learn one direction at a time
    cheap_hessian: int = 20  # in gradients: a dearer one is measured only when updates fail
    stall: int = 25  # steps without a gain after which more are in vain
    sufficient_rise: float = 1e-4  # Armijo's share of the predicted gain
    damping: float = 0.1  # Powell's: an update lowers the curvature by at most this factor
    max_blocked: int = 4  # steps cut short by -inf before that wall is surveyed
    max_radius: float = 1e3  # of the trust region, in reaches: further out lie only plateaus
    reach: float = 10.0  # in units: a large move, for a parameter near zero
    feasible: float = 1e-12  # a violated constraint, in units, that is only rounding

    # Differences and noise.
    slope_reach: float = 1e-3  # the longest step of a first difference, in reaches
    bend_reach: float = 1e-2  # the same for a second difference
    bend_step: float = 5e-4  # the shortest one, in standard errors: rounding grows as its square
    derivative_error: float = 1e-3  # a user's derivative is refused beyond this relative error
    home: float = 100.0  # in reaches: noise is measured anew further out, where terms cancel
    far_line: float = 1e-4  # on this share of the way home, since a shorter line hides rounding
    jump_line: float = 0.1  # in units: wide enough to meet the jumps of an adaptive solver
    max_jump: float = 0.03  # a larger one belongs to the model
    max_simplex: int = 8  # free parameters beyond which a stalled direct search proves nothing

    # Diagnosis.
    plain_steps: int = 5  # a warm Newton ascent that needs more has met something irregular
    on_bound: float = 1e-3  # in units: a smaller distance from a bound, or slope at it, is none
    probe: float = 0.02  # in standard errors: well above rounding, and still quadratic
    delicate: float = 0.05  # a probe that misses by this share has the neighbours examined
    pull: float = 1e-2  # the cost of a pull across a parameter's span; then its square, then none
    drift: float = 0.6  # a parameter diverges if each release moves it this share of the last
    loading: float = 0.01  # a smaller share in a weak direction is the eigenvector's error

    # The search for other maxima.
    n_random: int = 12  # starts in a round; a round that finds a new maximum earns another
    max_rounds: int = 4  # a periodic likelihood would never stop
    budget: int = 60  # in gradients, for a round in which all agree: about one fit and interval
    spreads: tuple[float, ...] = (10.0, 4.0, 30.0)  # of random starts, in standard errors
    n_axis: int = 16  # places on each side of each axis, to meet narrow peaks
    n_end: int = 4  # random starts at an interval's end if there are several maxima; else one
    n_searched: int = 10  # grid values restarted then; a better branch spreads to the rest
    max_kept: int = 8  # maxima; lower ones are seldom of use, and each costs a climb per point
    cap: float = 2.0  # a restart this near a known maximum, at the height it predicts, ends there
    scan: float = 40.0  # in standard errors: how far the profile is followed beyond the set
    scan_depth: float = 60.0  # or until it has fallen this far

    # Interval ends.
    end_accuracy: float = 2e-7  # of the likelihood root, and so in standard errors
    resolution: float = 1e-9  # in standard errors, for an end that is a wall or a jump
    growth: float = 4.0  # the most that one step multiplies the distance from the maximum
    horizon: float = 300.0  # in units: a level profile is open from here ...
    least_horizon: float = 50.0  # ... and no nearer than where exponentials have died out
    infinity: float = 1e13  # in units: further out, a step of one unit is lost to rounding
    level: float = 1e-3  # a step that changes this share of the room above the threshold is level
    max_passes: int = 12  # each better branch that an end turns up needs one more


OPTIONS = ProfilerOptions()
