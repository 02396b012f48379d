package pipeline

import (
	"cmp"
	"net/http"

	"rise.dev/rise/modules/apiserver/internal/audit"
)

// AuditOutcome audits the work of a handler that is not the pipeline's. A record's own reason is kept.
func (p *Pipeline) AuditOutcome(record *audit.Record, err error) {
	record.Outcome = audit.Succeeded
	if err != nil {
		status := StatusOf(err)
		record.Outcome, record.Code, record.Reason = audit.Failed, int(status.Code), cmp.Or(record.Reason, string(status.Reason))
		if status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden {
			record.Outcome = audit.Denied
		}
	}
	p.Audit.Add(record)
}

// record audits a request's last attempt, if it was a write or was refused.
func (c *call) record(response *Response, err error) {
	record := &audit.Record{Event: audit.Write, Outcome: audit.Succeeded}
	if err != nil {
		status := StatusOf(err)
		record.Outcome, record.Code, record.Reason = audit.Failed, int(status.Code), string(status.Reason)
		if c.denied || status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden {
			record.Event, record.Outcome = audit.Denial, audit.Denied
		}
	} else {
		record.Code = response.Code
	}
	reads := c.Verb == "get" || c.Verb == "list" || c.Verb == "watch" || c.resolveOnly || c.kind != nil && c.kind.Answer != nil
	if c.Audit == nil || record.Event == audit.Write && (reads || c.Credential.system && err != nil) {
		return
	}

	record.RequestID, record.Verb, record.Epoch, record.GateComparisons = c.ID, c.Verb, int64(max(c.epoch, c.committedOn)), c.comparisons
	record.DryRun, record.Annotations = c.dryRun, c.annotations
	record.Object = audit.Object{
		Group: c.Resource.Group, Resource: c.Resource.Resource, Subresource: c.Subresource, Namespace: c.Namespace, Name: c.Name,
	}
	if c.written != nil {
		record.Object.Name, record.Object.UID = c.written.Name, c.written.uid
	}
	if claims := c.Credential.Claims; claims != nil {
		record.Subject, record.UID, record.Actor = claims.Subject, claims.UID, claims.Actor
	}
	if c.caller != nil {
		if record.Subject, record.UID = c.caller.Subject(), c.caller.UID(); c.caller.Impersonator() != nil {
			record.Impersonator = c.caller.Impersonator().Subject()
		}
	}
	c.Audit.Add(record)
}
