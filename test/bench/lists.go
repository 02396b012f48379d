package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"time"
)

const (
	pageSize  = 500
	tableType = "application/json;as=Table;v=v1;g=meta.k8s.io"
	// listMetadataReach is how far from either end of a page its metadata is looked for, which spares scanning the items.
	listMetadataReach = 4096
)

// listAfterLoad runs before any update, when indexes and statistics have had no time to settle.
func (w *workload) listAfterLoad(ctx context.Context) error {
	if err := w.catchUp(ctx); err != nil {
		return err
	}
	const when = ", after the bulk load"
	if err := w.timeSelectors(ctx, when); err != nil {
		return err
	}
	return w.timeList(ctx, "Full list"+when, w.fullList())
}

func (w *workload) fullList() call {
	return call{path: w.apps.collection(), items: w.objects, streamed: true}
}

func (w *workload) listAll(ctx context.Context) error {
	return w.timeList(ctx, "Full list", w.fullList())
}

func (w *workload) listSelected(ctx context.Context) error { return w.timeSelectors(ctx, "") }

func (w *workload) timeSelectors(ctx context.Context, when string) error {
	if err := w.timeList(ctx, "By label, 1%"+when, call{path: w.apps.collection() + byLabel, items: selected(w.objects)}); err != nil {
		return err
	}
	return w.timeList(ctx, "By field, 1%"+when, call{path: w.apps.collection() + byField, items: selected(w.objects)})
}

func (w *workload) listTable(ctx context.Context) error {
	table := w.fullList()
	table.accept = tableType
	// A server that ignored the media type would return as many objects, so one row is inspected.
	if err := w.user[0].check(ctx, call{path: table.path + "?limit=1", accept: tableType, contains: []byte(`"cells"`)}); err != nil {
		return err
	}
	return w.timeList(ctx, "Table", table)
}

func (w *workload) listPages(ctx context.Context) error {
	if err := w.timeList(ctx, fmt.Sprintf("First page of %d", pageSize), w.page("", w.objects)); err != nil {
		return err
	}
	return w.timeRuns(fmt.Sprintf("All pages of %d", pageSize), func(buffer *bytes.Buffer) error {
		token := ""
		for left := w.objects; left > 0; left -= pageSize {
			if err := w.user[0].do(ctx, w.page(token, left), buffer); err != nil {
				return err
			}
			if token = continueToken(buffer.Bytes()); token == "" && left > pageSize {
				return fmt.Errorf("no continue token with %d objects to go", left-pageSize)
			}
		}
		return nil
	})
}

func (w *workload) page(token string, left int) call {
	path := fmt.Sprintf("%s?limit=%d", w.apps.collection(), pageSize)
	if token != "" {
		path += "&continue=" + url.QueryEscape(token)
	}
	return call{path: path, items: min(left, pageSize)}
}

func continueToken(page []byte) string {
	reach := min(len(page), listMetadataReach)
	for _, end := range [][]byte{page[:reach], page[len(page)-reach:]} {
		if _, rest, found := bytes.Cut(end, []byte(`"continue":"`)); found {
			if token, _, complete := bytes.Cut(rest, []byte{'"'}); complete {
				return string(token)
			}
		}
	}
	return ""
}

func (w *workload) timeList(ctx context.Context, row string, list call) error {
	return w.timeRuns(row, func(buffer *bytes.Buffer) error { return w.user[0].do(ctx, list, buffer) })
}

// timeRuns records the median time of list, after one run that is not counted.
func (w *workload) timeRuns(row string, list func(*bytes.Buffer) error) error {
	var buffer bytes.Buffer
	var took timings
	for run := range 1 + w.runs {
		start := time.Now()
		if err := list(&buffer); err != nil {
			return err
		}
		if run > 0 {
			took.each = append(took.each, time.Since(start))
		}
	}
	w.record(figure{fmt.Sprintf("Lists, median of %d", w.runs), row, seconds, took.percentile(50)})
	return nil
}
