// Package policy decides who may do what. It does no I/O and keeps no clock.
//
// A [State] is an immutable index of everything that access depends on. Feed it each
// change to an [Indexed] kind, and each served kind, with [State.With].
//
// A [Caller] is bound to one State. [State.Resolve] makes one from a token,
// [Caller.Impersonate] and [State.Assume] from a Kubernetes name, and [Caller.On]
// moves it to a later State. A request then goes through:
//
//   - one object: [Caller.Authorize], which masks refusals, or the bare [Caller.Decide];
//   - a collection: [Caller.List], then [Listing.Peek] and [Listing.Shows] for each item;
//   - a watch or continue token: also [Caller.Interests], to be intersected with the
//     [Audience] stored beside each later change;
//   - a write: package validate, [State.PinMember], [Caller.DefaultGroup], [Caller.CheckReserved],
//     [State.Aggregate], [Caller.Gate] and [State.CheckReferences], in that order. Before a
//     commit on a later State, [Caller.StandsOn] and [Verdict.StandsOn] tell whether to decide again;
//   - a review: [State.KindFor], [Caller.Review], [Caller.DecideURL], [Caller.Explain], [Caller.Rules].
//
// Bindings are filed by their top, the first name on their scope's path, so the cost of
// an answer follows the caller's own bindings there and not the size of the install.
// Package seed has the objects that every install starts with.
package policy
