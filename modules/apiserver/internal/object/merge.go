package object

// MergePatch applies an RFC 7386 patch to target, in place. It keeps no reference to patch.
// Working on trees spares the three passes over the text that a patch library makes.
func MergePatch(target, patch map[string]any) {
	for name, value := range patch {
		inner, isMap := value.(map[string]any)
		existing, hasMap := target[name].(map[string]any)
		switch {
		case value == nil:
			delete(target, name)
		case isMap && hasMap:
			MergePatch(existing, inner)
		case hasMap:
			target[name] = copyPatchValue(value, false)
		default:
			target[name] = copyPatchValue(value, true)
		}
	}
}

// copyPatchValue copies what a patch adds. Kubernetes drops null members inside lists too.
func copyPatchValue(value any, dropNulls bool) any {
	switch value := value.(type) {
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			if member != nil || !dropNulls {
				members[name] = copyPatchValue(member, dropNulls)
			}
		}
		return members
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = copyPatchValue(item, dropNulls)
		}
		return items
	default:
		return value
	}
}
