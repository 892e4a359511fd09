package main

// target judges lockstep's measure against the baseline's.
type target func(ours, baseline measure) verdict

type verdict struct {
	goal, figure string
	met          bool
	// ratio is the goal, if it is a ratio.
	ratio float64
}

func (v verdict) word() string {
	if v.met {
		return "met"
	}
	return "missed"
}

// verdicts is empty if -only left lockstep without a baseline.
func (r result) verdicts() (verdicts []verdict) {
	ours, ran := r.of(lockstepName)
	if !ran || len(r.measures) < 2 {
		return nil
	}
	for _, judge := range r.targets {
		verdicts = append(verdicts, judge(ours, r.measures[0]))
	}
	return verdicts
}

func timeAtMost(limit float64) target {
	return func(ours, baseline measure) verdict {
		ratio := ours.over(baseline)
		return verdict{"time ≤ " + formatRatio(limit) + " " + baseline.variant, formatRatio(ratio), ratio <= limit, limit}
	}
}

func rateAtLeast(limit float64) target {
	return func(ours, baseline measure) verdict {
		ratio := ours.over(baseline)
		return verdict{"rate ≥ " + formatRatio(limit) + " " + baseline.variant, formatRatio(ratio), ratio >= limit, limit}
	}
}

func allocationsAtMost(limit uint64) target {
	return func(ours, _ measure) verdict {
		goal := "≤ " + formatCount(float64(limit)) + " allocations"
		return verdict{goal: goal, figure: formatCount(float64(ours.allocations)), met: ours.allocations <= limit}
	}
}

func noExtraRoundTrip(ours, baseline measure) verdict {
	figure := formatTrips(ours.roundTrips) + " against " + formatTrips(baseline.roundTrips)
	return verdict{goal: "no extra round trip", figure: figure, met: ours.roundTrips <= baseline.roundTrips}
}

func noMisses(ours, _ measure) verdict {
	return verdict{goal: "no search misses", figure: ours.formatMisses(), met: ours.misses == 0}
}
