package pipeline

import (
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// redacted stands for what an error would quote of a sealed kind's body. Errors end up in the logs of clients.
const redacted = "<secret contents redacted>"

// whereabouts finds the part of a parser's complaint that says where the fault is, and not what stands there.
var whereabouts = regexp.MustCompile(
	`yaml: line \d+|json parse error at byte \d+|unexpected end of JSON input|\.[\w.-]+: (expected (string|map|list|boolean)|field not declared in schema)`)

// quotable is a body as an error may repeat it.
func (c *call) quotable(body []byte) []byte {
	if c.kind.Sealed {
		return []byte(redacted)
	}
	return body
}

// discreet cuts down an error from reading or merging the body of a sealed kind, since those libraries quote values.
func (c *call) discreet(err error) error {
	if !c.kind.Sealed || apierrors.IsConflict(err) || apierrors.IsUnsupportedMediaType(err) {
		return err
	}
	status := StatusOf(err)
	summary, cause, hasCause := strings.Cut(status.Message, ": ")
	if !hasCause {
		return err
	}
	if place := whereabouts.FindString(cause); place != "" {
		summary += ": " + place
	}
	failure := Failure(status.Code, status.Reason, summary+": "+redacted)
	if failure.ErrStatus.Details = status.Details.DeepCopy(); status.Details != nil {
		for i := range status.Details.Causes {
			failure.ErrStatus.Details.Causes[i].Message = redacted
		}
	}
	return failure
}
