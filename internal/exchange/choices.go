package exchange

import (
	"context"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
)

// A field's choices are the plan that it is on, and whether it is narrow or fetches.
// They decide which messages there are, so the messages alone cannot show that ranks differ in them.

// isPlain reports whether the field makes no choice in a round of p.
func (f *field) isPlain(p Plan) bool { return f.Fetched == nil && !f.Narrow && f.plan == p.edges() }

// mixChoices adds the field's choices in a round of p to a hash.
func (f *field) mixChoices(hash uint64, p Plan) uint64 {
	if f.On != nil {
		p = *f.On
	}
	return group.Mix(group.Mix(p.MixInto(hash), bit(f.Fetched != nil)), bit(f.Narrow))
}

// requireSameChoices is the step of a scope that fails on all ranks if one has a fault, or other choices.
func (r *round) requireSameChoices(ctx context.Context, c *group.Comm) error {
	var hash uint64
	for i := range r.fields {
		if f := &r.fields[i]; !f.isPlain(r.plan) {
			hash = f.mixChoices(group.Mix(hash, uint64(i)), r.plan)
		}
	}
	return coll.RequireSame(ctx, c, r.fault, hash, "its fields differ from those of rank 0 in On, Narrow or FetchPair")
}
