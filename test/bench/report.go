package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type unit int

const (
	perSecond unit = iota
	seconds
	byteCount
	share // of a baseline, where 1 is all of it
	occurrences
)

// figure is one measured value, and its place in the report.
type figure struct {
	table string
	row   string
	unit  unit
	value float64
}

// column holds the figures of one server.
type column struct {
	server  string
	figures []figure
}

func (f figure) String() string {
	switch f.unit {
	case perSecond:
		return rounded(f.value) + "/s"
	case seconds:
		if f.value < 1 {
			return rounded(f.value*1000) + " ms"
		}
		return rounded(f.value) + " s"
	case byteCount:
		return rounded(f.value/1e6) + " MB"
	case share:
		return rounded(f.value*100) + "%"
	default:
		return grouped(int(f.value))
	}
}

// ratio says how many times better f is than the peer's figure. It rounds down, so a near miss never reads as a hit.
func (f figure) ratio(peer figure) string {
	var ratio float64
	switch f.unit {
	case perSecond:
		ratio = f.value / peer.value
	case seconds, byteCount:
		ratio = peer.value / f.value
	default:
		return ""
	}
	return fmt.Sprintf("%.2fx", math.Floor(ratio*100+1e-9)/100)
}

// rounded keeps three significant digits, and all of a longer whole number.
func rounded(value float64) string {
	switch {
	case value >= 99.95:
		return grouped(int(math.Round(value)))
	case value >= 9.995:
		return strconv.FormatFloat(value, 'f', 1, 64)
	default:
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func (c column) find(table, row string) (figure, bool) {
	for _, f := range c.figures {
		if f.table == table && f.row == row {
			return f, true
		}
	}
	return figure{}, false
}

// tables sets the first column's figures beside the others', with tables and rows in the order of measurement.
func tables(columns []column) string {
	var titles []string
	rows := map[string][]string{}
	for _, c := range columns {
		for _, f := range c.figures {
			if rows[f.table] == nil {
				titles = append(titles, f.table)
			}
			if !slices.Contains(rows[f.table], f.row) {
				rows[f.table] = append(rows[f.table], f.row)
			}
		}
	}
	var text strings.Builder
	for _, title := range titles {
		text.WriteString("\n" + markdown(compare(title, rows[title], columns)))
	}
	return text.String()
}

// compare returns a table's cells column by column, leaving out columns that would be empty.
func compare(title string, rows []string, columns []column) [][]string {
	cells := [][]string{append([]string{title}, rows...)}
	for i, c := range columns {
		values, ratios := make([]string, len(rows)), make([]string, len(rows))
		for r, row := range rows {
			theirs, measured := c.find(title, row)
			if !measured {
				continue
			}
			values[r] = theirs.String()
			if ours, measured := columns[0].find(title, row); measured && i > 0 {
				ratios[r] = ours.ratio(theirs)
			}
		}
		if slices.Max(values) != "" {
			cells = append(cells, append([]string{strings.ReplaceAll(c.server, "|", `\|`)}, values...))
		}
		if slices.Max(ratios) != "" {
			cells = append(cells, append([]string{"Ratio"}, ratios...))
		}
	}
	return cells
}

// markdown pads the columns so that the table also reads well in a terminal.
func markdown(columns [][]string) string {
	lines := make([]string, len(columns[0]))
	var rule strings.Builder
	for i, cells := range columns {
		width := 0
		for _, cell := range cells {
			width = max(width, utf8.RuneCountInString(cell))
		}
		format, alignment := "| %*s ", ":"
		if i == 0 {
			format, alignment = "| %-*s ", "-"
		}
		rule.WriteString("|" + strings.Repeat("-", width+1) + alignment)
		for line, cell := range cells {
			lines[line] += fmt.Sprintf(format, width, cell)
		}
	}
	return strings.Join(slices.Insert(lines, 1, rule.String()), "|\n") + "|\n"
}
