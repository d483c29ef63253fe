package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

// comparison turns some of Ferry's results into figures.
type comparison struct {
	title string
	// of matches "DEVICE RANKS LAUNCH ROUTE NAME", where ROUTE is the forced one, or auto. It ends in +flags if
	// those of tasks were forced.
	of string
	measure
	goal goal
	// onlyMisses leaves the rows that meet the goal out of the table.
	onlyMisses bool
}

// measure is a kind of figure.
type measure struct {
	unit     string
	decimals int
	// figure returns that of a result and what it is against, if the results have what it needs.
	figure func(all []report.Result, r report.Result) (figure float64, against string, ok bool)
}

// goal is a bound on a figure. The zero value is none.
type goal struct {
	relation string
	bound    float64
}

const lower, upper = "at least", "at most"

func atLeast(bound float64) goal { return goal{lower, bound} }
func atMost(bound float64) goal  { return goal{upper, bound} }

func (g goal) none() bool { return g.relation == "" }

func (g goal) met(figure float64) bool {
	return g.relation == lower && figure >= g.bound || g.relation == upper && figure <= g.bound
}

type row struct {
	report.Result
	figure  float64
	against string
}

func (c comparison) rows(results []report.Result) (rows []row) {
	of := regexp.MustCompile("^" + c.of + "$")
	for _, r := range results {
		route := r.Forced
		if route == "" {
			route = "auto"
		}
		if r.Flags {
			route += "+flags"
		}
		if r.Peer != report.Ferry || !of.MatchString(fmt.Sprintf("%s %d %s %s %s", r.Device, r.Ranks, r.Launch, route, r.Name())) {
			continue
		}
		if figure, against, ok := c.figure(results, r); ok {
			rows = append(rows, row{r, figure, against})
		}
	}
	return rows
}

func (c comparison) missed(rows []row) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return c.goal.met(r.figure) })
}

func (c comparison) worst(rows []row) float64 {
	worst := rows[0].figure
	for _, r := range rows {
		if (r.figure < worst) == (c.goal.relation == lower) {
			worst = r.figure
		}
	}
	return worst
}

func (c comparison) target() string {
	return fmt.Sprintf("%s %g %s", c.goal.relation, c.goal.bound, c.unit)
}

func (m measure) format(figure float64) string { return fmt.Sprintf("%.*f", m.decimals, figure) }

// peer is a library, or those of its modes that have a prefix.
type peer struct{ title, name, modePrefix string }

func speedOf(p peer) measure {
	return measure{"x the speed of " + p.title, 2, func(all []report.Result, r report.Result) (float64, string, bool) {
		rival, ok := report.Rival(all, r, p.name, p.modePrefix)
		return rival.Median / r.Median, strings.TrimSuffix(report.FormatTime(rival.Median)+", "+rival.Mode, ", "), ok
	}}
}

func timeOf(p peer) measure {
	return measure{"x the time of " + p.title, 2, func(all []report.Result, r report.Result) (float64, string, bool) {
		speed, against, ok := speedOf(p).figure(all, r)
		return 1 / speed, against, ok
	}}
}

// growth compares a quantity with that of a tenth of the edges, unless that was below some least value.
func growth(name string, quantity func(report.Result) float64, least float64, format func(float64) string) measure {
	return measure{"x the " + name + " of a tenth", 1, func(all []report.Result, r report.Result) (float64, string, bool) {
		for _, o := range all {
			if o.Mode == r.Mode && 10*o.Bytes == r.Bytes && alike(o, r) {
				return quantity(r) / quantity(o), format(quantity(o)) + " to " + format(quantity(r)), quantity(o) > least
			}
		}
		return 0, "", false
	}}
}

// timeAllowed compares a time with that allowed for its "RANKS NAME", if there is one.
func timeAllowed(microseconds map[string]float64) measure {
	return measure{"x the time allowed", 2, func(_ []report.Result, r report.Result) (float64, string, bool) {
		allowed, ok := microseconds[fmt.Sprintf("%d %s", r.Ranks, r.Name())]
		return r.Median / allowed, report.FormatTime(allowed), ok
	}}
}

// timeOfMode compares a time with that of the same work in another of Ferry's modes.
func timeOfMode(title, mode string) measure {
	return measure{"x the time of " + title, 2, func(all []report.Result, r report.Result) (float64, string, bool) {
		o, ok := sibling(all, r, r.Case, mode)
		return r.Median / o.Median, report.FormatTime(o.Median), ok
	}}
}

// timeOfCase compares a time with that of another of the suite's cases.
func timeOfCase(title, work string) measure {
	return measure{"x the time of " + title, 2, func(all []report.Result, r report.Result) (float64, string, bool) {
		o, ok := sibling(all, r, work, r.Mode)
		return r.Median / o.Median, report.FormatTime(o.Median), ok
	}}
}

// sibling returns the result that is like r, but for its case and mode.
func sibling(all []report.Result, r report.Result, work, mode string) (report.Result, bool) {
	r.Case = work
	for _, o := range all {
		if o.Mode == mode && o.Size == r.Size && alike(o, r) {
			return o, true
		}
	}
	return report.Result{}, false
}

// alike reports whether two results differ at most in their mode and size.
func alike(a, b report.Result) bool {
	return a.Peer == b.Peer && a.Suite == b.Suite && a.Case == b.Case && a.Ranks == b.Ranks && a.Launch == b.Launch &&
		a.Device == b.Device && a.MPI == b.MPI && a.Forced == b.Forced && a.Flags == b.Flags
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.1f MB", bytes/1e6) }

var (
	timeGrowth      = growth("time", func(r report.Result) float64 { return r.Median }, 0, report.FormatTime)
	allocatedGrowth = growth("heap allocated", func(r report.Result) float64 { return float64(r.Allocated) }, 1e6, megabytes)
	keptGrowth      = growth("heap kept", func(r report.Result) float64 { return float64(r.Kept) }, 1e6, megabytes)

	microseconds = measure{"us", 2, func(_ []report.Result, r report.Result) (float64, string, bool) {
		return r.Median, "", true
	}}
	shareOfCopy = measure{"% of a plain copy", 1, func(_ []report.Result, r report.Result) (float64, string, bool) {
		return r.Share(), report.FormatTime(r.Copy), r.Copy > 0
	}}
	timeOfCopy = measure{"x the time of a plain copy", 2, func(_ []report.Result, r report.Result) (float64, string, bool) {
		return r.Median / r.Copy, report.FormatTime(r.Copy), r.Copy > 0
	}}
	// The shorter part counts, so that parts of unequal length cannot help.
	overlap = measure{"x one alone", 2, func(_ []report.Result, r report.Result) (float64, string, bool) {
		against := fmt.Sprintf("exchange %s, kernel %s", report.FormatTime(r.Exchange), report.FormatTime(r.Kernel))
		return r.Median / min(r.Exchange, r.Kernel), against, r.Kernel > 0
	}}
	delay = measure{"ms later than from one that waits", 1, func(all []report.Result, r report.Result) (float64, string, bool) {
		o, ok := sibling(all, r, r.Case, "waiting")
		return (r.Median - o.Median) / 1000, report.FormatTime(o.Median), ok
	}}
	allocations = measure{"allocations", 0, func(_ []report.Result, r report.Result) (float64, string, bool) {
		if r.Allocs == nil {
			return 0, "", false
		}
		return float64(*r.Allocs), "", true
	}}
)
