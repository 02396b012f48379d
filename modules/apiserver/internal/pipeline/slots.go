package pipeline

import (
	"maps"
	"slices"

	"rise.dev/rise/modules/apiserver/internal/object"
)

// ownSlot names the status slot that the call is confined to, if it is.
func (c *call) ownSlot() (string, bool) {
	if !c.kind.Slotted || c.Subresource != "status" {
		return "", false
	}
	return c.caller.Controller()
}

func mapAt(value any, path ...string) map[string]any {
	members, _ := object.Lookup(value, path...).(map[string]any)
	return members
}

// withSlot returns base's status with one slot as source's has it.
func withSlot(base, source map[string]any, slot string) map[string]any {
	status, slots := map[string]any{}, map[string]any{}
	maps.Copy(status, mapAt(base, "status"))
	maps.Copy(slots, mapAt(status, "controllers"))
	delete(slots, slot)
	if own, ok := mapAt(source, "status", "controllers")[slot]; ok {
		slots[slot] = own
	}
	if status["controllers"] = slots; len(slots) == 0 {
		delete(status, "controllers")
	}
	return status
}

// confineToSlot undoes what a Controller wrote outside its slot.
func (c *call) confineToSlot(obj, old *object.Object) {
	if slot, confined := c.ownSlot(); confined {
		if status := withSlot(old.Fields, obj.Fields, slot); len(status) > 0 || old.Fields["status"] != nil {
			obj.Fields["status"] = status
		} else {
			delete(obj.Fields, "status")
		}
	}
}

func conditionsOf(holder any) []any {
	conditions, _ := object.Lookup(holder, "conditions").([]any)
	return conditions
}

// slotConditions gives one condition of each type. Where slots disagree, the one that is not True stands.
func slotConditions(status map[string]any) map[string]any {
	doubt := func(condition any) int {
		return slices.Index([]any{"Unknown", "False"}, any(textAt(condition, "status")))
	}
	byType, slots := map[string]any{}, mapAt(status, "controllers")
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		for _, condition := range conditionsOf(slots[slot]) {
			if name := textAt(condition, "type"); name != "" && (byType[name] == nil || doubt(condition) > doubt(byType[name])) {
				byType[name] = condition
			}
		}
	}
	return byType
}

func textAt(value any, name string) string {
	text, _ := object.Lookup(value, name).(string)
	return text
}

// liftConditions shows the slots' conditions in status.conditions, where kubectl wait looks.
func liftConditions(obj, old *object.Object) {
	status := maps.Clone(mapAt(obj.Fields, "status"))
	lifted, earlier := slotConditions(status), slotConditions(mapAt(old.Fields, "status"))
	if len(lifted)+len(earlier) == 0 || status == nil {
		return
	}
	conditions := slices.DeleteFunc(slices.Clone(conditionsOf(status)), func(condition any) bool {
		name := textAt(condition, "type")
		return lifted[name] != nil || earlier[name] != nil
	})
	for _, name := range slices.Sorted(maps.Keys(lifted)) {
		conditions = append(conditions, lifted[name])
	}
	if status["conditions"] = conditions; len(conditions) == 0 {
		delete(status, "conditions")
	}
	obj.Fields["status"] = status
}
