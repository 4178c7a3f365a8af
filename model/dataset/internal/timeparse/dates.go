package timeparse

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

var dateLayouts = func() []string {
	layouts := []string{time.ANSIC, "Mon Jan _2 15:04:05 UTC 2006", time.RubyDate}
	for _, date := range []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2/Jan/2006",
		"2 January 2006", "Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "Mon, 2 Jan 2006", "Mon Jan 2 2006", "Monday, January 2, 2006", "Monday, 2 January 2006",
	} {
		layouts = append(layouts, date)
		for _, clock := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", ", 3:04:05 PM", ", 3:04 PM", ", 15:04:05", ", 15:04", ":15:04:05", "T150405", " 03.04.05 PM"} {
			// Other abbreviations of zones are not unique, so they are refused.
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	return layouts
}()

func (p *Parser) readDate(text []byte) (reading, error) {
	const mostHours = 1 << 18
	var pastHour int64
	p.key, pastHour = hourOf(p.key[:0], text)
	if bytes.Equal(p.key, p.lastKey) {
		return p.lastHour.plus(pastHour), nil
	}
	if hour, known := p.hours[string(p.key)]; known {
		p.key, p.lastKey, p.lastHour = p.lastKey, p.key, hour
		return hour.plus(pastHour), nil
	}
	order := p.order
	found, err := p.parse(text)
	if err == nil && found.micros >= LatestMicros {
		err = fmt.Errorf("%s is too far in the future to be an event's time; Options.Where can drop such rows", scan.Excerpt(text))
	}
	if p.order != order || len(p.hours) == mostHours {
		p.forgetHours()
	}
	if err == nil {
		p.hours[string(p.key)] = found.plus(-pastHour)
	}
	return found, err
}

func (p *Parser) forgetHours() {
	clear(p.hours)
	p.lastKey = p.lastKey[:0]
}

// hourOf appends a time's text with a mark in place of its minutes and seconds, and returns what they add.
func hourOf(key, text []byte) (hour []byte, pastHour int64) {
	colon := bytes.IndexByte(text, ':')
	sixtieth := func(at int) bool {
		return at+2 < len(text) && text[at] == ':' && '0' <= text[at+1] && text[at+1] <= '5' && scan.IsDigit(text[at+2])
	}
	startsHour := func(at int) bool { return text[at] == ' ' || text[at] == 'T' }
	if colon < 3 || !sixtieth(colon) || !startsHour(colon-3) && !startsHour(colon-2) {
		return append(append(key, '='), text...), 0
	}
	number := func(at int) int64 { return int64(text[at+1]-'0')*10 + int64(text[at+2]-'0') }
	pastHour, end, mark := number(colon)*60e6, colon+3, byte('m')
	if sixtieth(end) {
		pastHour, end, mark = pastHour+number(end)*1e6, end+3, 's'
		if end+1 < len(text) && (text[end] == '.' || text[end] == ',') && scan.IsDigit(text[end+1]) {
			end, mark = end+1, 'f'
			for unit := int64(1e5); end < len(text) && scan.IsDigit(text[end]); end, unit = end+1, unit/10 {
				pastHour += int64(text[end]-'0') * unit
			}
		}
	}
	return append(append(append(key, mark), text[:colon+1]...), text[end:]...), pastHour
}

func (p *Parser) parse(text []byte) (reading, error) {
	if parts := yearLast.FindSubmatch(text); parts != nil {
		return p.parseYearLast(text, parts)
	}
	if scientific.Match(text) {
		number, _ := strconv.ParseFloat(string(text), 64)
		if micros, ok := unixMicros(strconv.AppendFloat(nil, number, 'f', -1, 64)); ok {
			return reading{micros, micros}, nil
		}
	}
	if micros, ok := p.parseDate(string(text)); ok {
		return reading{micros, micros}, nil
	}
	if decimalComma.Match(text) {
		return reading{}, fmt.Errorf("%s could be a spreadsheet's day number; say so with Options.TimeUnit=days", scan.Excerpt(text))
	}
	if scan.IsRounded(text) {
		return reading{}, fmt.Errorf("%s was rounded by a spreadsheet; export the times with all their digits", scan.Excerpt(text))
	}
	return reading{}, fmt.Errorf("%s is neither Unix time nor a date such as 2024-01-31 13:05:00 or 2024-01-31T13:05:00+01:00", scan.Excerpt(text))
}

func (p *Parser) parseDate(text string) (micros int64, ok bool) {
	const longest = 64
	if len(text) > longest {
		return 0, false
	}
	text = strings.ToUpper(strings.Join(strings.Fields(text), " ")) // also the narrow space before PM
	for i, layout := range p.layouts {
		if moment, err := time.ParseInLocation(layout, text, zoneFor(layout, p.zone)); err == nil {
			copy(p.layouts[1:], p.layouts[:i])
			p.layouts[0] = layout
			return moment.UnixMicro(), true
		}
	}
	return 0, false
}

func zoneFor(layout string, zone *time.Location) *time.Location {
	if strings.Contains(layout, " UTC") || strings.HasSuffix(layout, " GMT") {
		return time.UTC
	}
	return zone
}

func (p *Parser) parseYearLast(text []byte, parts [][]byte) (reading, error) {
	first, second, year := parts[1], parts[2], string(parts[3])
	if second == nil {
		short, _ := time.Parse("06", string(parts[5]))
		second, year = parts[4], strconv.Itoa(short.Year())
	}
	inOrder := func(order string, day, month []byte) (int64, bool) {
		if p.order != "" && p.order != order || len(month) == 2 && string(month) > "12" {
			return 0, false
		}
		return p.parseDate(fmt.Sprintf("%s-%s-%s%s", year, month, day, text[len(parts[0]):]))
	}
	dmy, fitsDMY := inOrder(DayFirst, first, second)
	mdy, fitsMDY := inOrder(MonthFirst, second, first)
	switch {
	case fitsDMY && fitsMDY:
		return reading{dmy, mdy}, nil
	case fitsDMY:
		p.order = DayFirst
		return reading{dmy, dmy}, nil
	case fitsMDY:
		p.order = MonthFirst
		return reading{mdy, mdy}, nil
	case p.order != "":
		return reading{}, fmt.Errorf("%s is not a date in the order %s, which earlier dates or Options.DateOrder set", scan.Excerpt(text), p.order)
	}
	return reading{}, fmt.Errorf("%s is not a date, whether the day or the month comes first", scan.Excerpt(text))
}
