package views

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

// PostgreSQL cuts names at 63 bytes. These leave room for what generated names add.
const (
	longestProjection = 40
	longestRelation   = 48
	longestColumn     = 63
	mostColumns       = 250
	deepestChild      = 8
)

var (
	validName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	validTopic    = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
	systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
)

// Validate checks a definition's names and shape, and returns the first *Mistake. Paths, types
// and expressions are checked when the projection is deployed, before any event is read.
func (p *Projection) Validate() error {
	v := &validation{p: p}
	v.name("projection", p.Name, longestProjection)
	lower := strings.ToLower(p.Name)
	v.refuse(lower == "viewfold" || lower == "information_schema" || strings.HasPrefix(lower, "viewfold_") || strings.HasPrefix(lower, "pg_"),
		"projection", "the name %s is reserved", p.Name)
	v.choice("on_error", p.OnError, Stop, Park)
	v.refuse(len(p.Tables) == 0, "tables", "a projection needs at least one table")
	v.refuse(len(p.Views) == 0, "views", "a projection needs at least one view")
	each(v, "tables", p.Tables, longestRelation, func(t Table) string { return t.Name }, v.table)
	for i, topic := range p.Topics {
		v.refuse(slices.IndexFunc(p.Topics, func(t Topic) bool { return t.Name == topic.Name }) < i, "topics", "%s is listed twice", topic.Name)
		v.topic("topics/"+topic.Name, topic)
	}
	each(v, "views", p.Views, longestRelation, func(view View) string { return view.Name }, v.view)
	return v.err
}

// TopicNames lists, in order, the topics that the tables read.
func (p *Projection) TopicNames() []string {
	var names []string
	for _, table := range p.Tables {
		names = append(names, table.Topic...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// KeepIDsFor parses KeepIDs. It is zero if that is not set.
func (t Topic) KeepIDsFor() (time.Duration, error) {
	if t.KeepIDs == "" {
		return 0, nil
	}
	text := strings.ToLower(t.KeepIDs)
	d, err := time.ParseDuration(text)
	if days, found := strings.CutSuffix(text, "d"); found {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 15)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < time.Second {
		return 0, fmt.Errorf("expected a time from 1s to 32767d, such as 36h or 30d, not %q", t.KeepIDs)
	}
	return d, nil
}

type validation struct {
	p   *Projection
	err error
}

func (v *validation) refuse(wrong bool, at, format string, args ...any) {
	if wrong && v.err == nil {
		v.err = v.p.Mistakef(at, format, args...)
	}
}

func (v *validation) choice(at, value string, choices ...string) {
	v.refuse(value != "" && !slices.Contains(choices, value), at, "unknown value %q%s", value, nearmiss.Hint(value, choices))
}

func (v *validation) name(at, name string, longest int) {
	v.refuse(name == "", at, "a name is missing")
	v.refuse(!validName.MatchString(name), at, "the name %q must start with a letter and hold only A-Z, a-z, 0-9 and _", name)
	v.refuse(len(name) > longest, at, "the name %s has %d characters; the limit is %d", name, len(name), longest)
}

// each checks that items have valid names that differ by more than letter case, and visits them.
func each[T any](v *validation, at string, items []T, longest int, name func(T) string, visit func(string, T)) {
	v.refuse(len(items) > mostColumns, at, "there are %d; the limit is %d", len(items), mostColumns)
	seen := map[string]string{}
	for _, item := range items {
		if v.err != nil {
			return
		}
		n := name(item)
		v.name(at+"/"+n, n, longest)
		v.refuse(longest == longestColumn && slices.Contains(systemColumns, n), at+"/"+n, "PostgreSQL keeps the name %s for itself; choose another", n)
		other, twice := seen[strings.ToLower(n)]
		v.refuse(twice, at+"/"+n, "%s and %s are the same name; choose another", other, n)
		seen[strings.ToLower(n)] = n
		visit(at+"/"+n, item)
	}
}

func (v *validation) topic(at string, t Topic) {
	read := v.p.TopicNames()
	v.refuse(!slices.Contains(read, t.Name), at, "no table reads the topic %s%s", t.Name, nearmiss.Hint(t.Name, read))
	v.choice(at+"/envelope", t.Envelope, Debezium)
	_, err := t.KeepIDsFor()
	v.refuse(err != nil, at+"/keep_ids", "%v", err)
	v.refuse(t.KeepIDs != "" && t.EventID == "", at+"/keep_ids", "keep_ids needs an event_id")
}

func (v *validation) table(at string, t Table) {
	v.refuse(len(t.Topic) == 0, at, "a table needs a topic")
	for i, topic := range t.Topic {
		v.refuse(!validTopic.MatchString(topic), at+"/topic", "%q is not a name that a Kafka topic can have", topic)
		v.refuse(slices.Index(t.Topic, topic) < i, at+"/topic", "%s is listed twice", topic)
	}
	v.refuse(len(t.Key) == 0, at, "a table needs a key")
	v.refuse(len(t.Key) > 16, at+"/key", "a key may have 16 columns at most")
	v.refuse(len(t.Columns) == 0, at, "a table needs columns")
	each(v, at+"/columns", t.Columns, longestColumn, func(c Column) string { return c.Name }, func(at string, c Column) {
		v.refuse(c.Type == "", at, "a column needs a type")
	})
	v.refuse(t.Events != nil && len(t.Events) == 0, at+"/events", "list at least one event, or leave `events` out to take each record as a whole row")
	v.refuse(t.Each != "" && len(t.Events)+len(t.Handlers) > 0, at+"/each", "with events, `each` belongs in the action")
	v.refuse(len(t.Handlers) > 0 && v.p.Revision == "", at, "a projection with Go handlers needs a Revision, to be changed when their code does")
}

func (v *validation) view(at string, view View) {
	v.refuse(view.Type == "", at, "a view needs a type: its name in GraphQL")
	v.refuse(view.From == "", at, "a view needs `from`: its root table")
	v.refuse(len(view.Fields) == 0, at, "a view needs fields")
	v.joins(at, view.Join)
	v.fields(at+"/group_by", view.GroupBy, 0)
	for _, f := range view.GroupBy {
		v.refuse(f.From != "", at+"/group_by/"+f.Name, "a group's key is an expression, not a child query")
	}
	v.fields(at+"/fields", slices.Concat(view.GroupBy, view.Fields), 0)
	each(v, at+"/links", view.Links, longestColumn, func(l Link) string { return l.Name }, func(at string, l Link) {
		v.refuse(l.View == "" || len(l.Match) == 0, at, "a link needs `view` and `match`")
	})
	v.refuse(view.Access != nil && len(view.Access) == 0, at+"/access", "list at least one rule, or say `access: public`")
	v.refuse(view.Public && len(view.Access) > 0, at+"/access", "a public view takes no rules")
	for _, rule := range view.Access {
		v.refuse(len(rule.Fields)+len(rule.Claims) == 0, at+"/access", "a rule needs `fields` or `claims`")
	}
	guarded := func(view View) bool { return view.Public || len(view.Access) > 0 }
	if i := slices.IndexFunc(v.p.Views, guarded); i >= 0 {
		v.refuse(!guarded(view), at, "view %s has `access`, so this one needs it too: give rules, or `access: public`", v.p.Views[i].Name)
	}
}

func (v *validation) joins(at string, joins []Join) {
	each(v, at+"/join", joins, longestRelation, func(j Join) string { return j.Name }, func(at string, j Join) {
		v.refuse(j.Table == "" || len(j.Match) == 0, at, "a join needs `table` and `match`")
	})
}

func (v *validation) fields(at string, fields []Field, depth int) {
	v.refuse(depth > deepestChild, at, "lists may nest %d deep at most", deepestChild)
	each(v, at, fields, longestColumn, func(f Field) string { return f.Name }, func(at string, f Field) {
		objects := f.Type != "" || len(f.Fields)+len(f.OrderBy) > 0 || f.Limit != 0 || f.One
		if f.From == "" {
			v.refuse(objects || f.As != "" || f.Where != "" || len(f.Match)+len(f.Join) > 0, at, "a child query needs `from`")
			v.refuse(f.Value == "", at, "a field needs a value")
			return
		}
		if f.As != "" {
			v.name(at+"/as", f.As, longestRelation)
		}
		v.refuse(len(f.Match) == 0, at, "a child query needs `match`")
		v.refuse(f.Value != "" && objects, at, "`value` makes an aggregate, which takes no type, fields, order_by, limit or one")
		v.refuse(f.Value == "" && (f.Type == "" || len(f.Fields) == 0), at, "a child query needs either `value`, or `type` and `fields`")
		v.refuse(f.Limit < 0, at+"/limit", "the limit must be positive")
		v.refuse(f.One && f.Limit > 0, at+"/limit", "`one` takes no limit")
		v.joins(at, f.Join)
		v.fields(at+"/fields", f.Fields, depth+1)
	})
}
