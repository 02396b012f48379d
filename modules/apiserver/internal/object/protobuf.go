package object

import "google.golang.org/protobuf/encoding/protowire"

// ProtobufTooDeep reports whether a message nests further than any object within MaxDepth could.
// The generated decoders recurse without a limit, and a stack overflow ends the process.
func ProtobufTooDeep(message []byte) bool { return nestsBeyond(message, 2*MaxDepth) }

// nestsBeyond takes every length-delimited field for a message, as far as it reads as one.
func nestsBeyond(message []byte, depth int) bool {
	for len(message) > 0 && depth >= 0 {
		// Not ConsumeTag: the generated decoders wrap field numbers that it would refuse.
		tag, tagLength := protowire.ConsumeVarint(message)
		if tagLength < 0 {
			return false
		}
		message = message[tagLength:]
		var length int
		switch kind := protowire.Type(tag & 7); kind {
		case protowire.StartGroupType, protowire.EndGroupType:
		case protowire.BytesType:
			var inner []byte
			if inner, length = protowire.ConsumeBytes(message); nestsBeyond(inner, depth-1) {
				return true
			}
		default:
			length = protowire.ConsumeFieldValue(1, kind, message)
		}
		if length < 0 {
			return false
		}
		message = message[length:]
	}
	return depth < 0
}
