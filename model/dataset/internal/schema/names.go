package schema

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// usualNames are those of each option's column, as plainName gives them. A name in an earlier group wins
// over one in a later group; two in one group are a question for the user.
var usualNames = map[string][][]string{
	"User": {
		{"userid", "uid", "customerid", "visitorid", "reviewerid", "memberid", "clientid", "accountid"},
		{"user", "customer", "visitor", "username"},
		{"sessionid", "session"},
	},
	"Item": {
		{"itemid", "iid", "productid", "sku", "stockcode", "asin", "articleid", "movieid", "videoid", "trackid", "songid", "bookid", "sequenceitemids", "itemidlist"},
		{"item", "product", "article", "movie", "parentasin"},
		{"itemids", "items", "itemsequence", "history", "sequence"},
	},
	"Time": {
		{"timestamp", "ts", "datetime", "eventtime", "eventtimestamp", "unixtime", "unixreviewtime", "invoicedate", "sequencetimestamps", "timestamplist"},
		{"time", "date", "createdat", "eventdate", "orderdate", "tdat"},
		{"timestamps", "times"},
	},
}

var usualActions = []string{
	"action", "actiontype", "eventtype", "eventname", "interactiontype", "behaviortype", "behaviourtype", "feedbacktype", "event", "interaction", "behavior", "behaviour",
}

var usualLabels = [][]string{
	{"label", "title", "name", "itemname", "productname", "movietitle", "itemtitle", "producttitle", "prodname", "displayname"},
	{"description"},
}

// plainName makes "User ID", "user_id" and "userId" one name.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, WithoutType(name))
}

// WithoutType drops the type that RecBole adds to a column's name.
func WithoutType(name string) string {
	if base, kind, typed := strings.Cut(name, ":"); typed && recBoleType.MatchString(kind) {
		return base
	}
	return name
}

// IsLabelName reports whether a column is named like one of display names.
func IsLabelName(name string) bool {
	return slices.ContainsFunc(usualLabels, func(group []string) bool { return slices.Contains(group, plainName(name)) })
}

var recBoleType = regexp.MustCompile(`(?i)^\s*(token|float)(_seq)?$`)
