package views_test

import (
	"maps"
	"strconv"
)

// library is the story of testdata/library.yaml. Few keys make rows meet, move and come back.
type library struct{}

func (library) schemas() []string {
	loan := func(name string) string {
		return record(name, "bookId", "long", "reader", "string", "day", "int", "amount?", money)
	}
	return []string{
		envelope(record("Value", "id", "int", "name?", "string", "floor?", "int")),
		record("Shelf", "id", "int", "label?", "string", "roomId?", "long"),
		record("Book", "id", "long", "title?", "string", "shelfId?", "int", "sequelId?", "long", "price?", money, "weight?", "double",
			"tags", array(`"string"`), "chapters", array(record("Chapter", "pages", "int", "cites?", "long"))),
		loan("Lent"), loan("Returned"), loan("Renewed"), loan("Forgotten"), loan("Withdrawn"),
	}
}

func (l library) step(w *world) {
	[]func(*world){l.room, l.shelf, l.shelf, l.book, l.book, l.book, l.book, l.loan, l.loan, l.loan}[w.IntN(10)](w)
}

// edit changes one column of a row that is there, as often as it replaces the row.
func edit(w *world, t table, id int, fresh row, columns ...string) row {
	edited := maps.Clone(t.at(fresh, id))
	if column := columns[w.IntN(len(columns))]; w.oneIn(2) {
		edited[column] = fresh[column]
		fresh = edited
	}
	t.put(fresh, id)
	return fresh
}

func (library) room(w *world) {
	id, rooms := 3*w.IntN(3), w.table("rooms") // all in one partition, which a truncate needs
	switch {
	case w.oneIn(15):
		clear(rooms)
		w.send("rooms", id, "Envelope", row{"op": "t"})
	case w.oneIn(7):
		rooms.drop(row{"id": id})
		w.send("rooms", id, "Envelope", row{"op": "d", "before": row{"id": id}})
		w.send("rooms", id, "", nil)
	default:
		r := edit(w, rooms, id, row{"id": id, "name": w.maybe(w.word()), "floor": w.maybe(w.IntN(3))}, "name", "floor")
		w.send("rooms", id, "Envelope", row{"op": "u", "after": r})
	}
}

func (library) shelf(w *world) {
	id, shelves := w.IntN(4), w.table("shelves")
	if w.oneIn(6) {
		shelves.drop(row{"id": id})
		w.send("shelves", id, "", nil)
		return
	}
	r := edit(w, shelves, id, row{"id": id, "label": w.maybe(w.word()), "room_id": w.maybe(3 * w.IntN(3))}, "label", "room_id")
	w.send("shelves", id, "Shelf", row{"id": id, "label": r["label"], "roomId": r["room_id"]})
}

func (library) book(w *world) {
	id := w.IntN(9)
	w.table("tags").drop(row{"book_id": id})
	w.table("chapters").drop(row{"book_id": id})
	if w.oneIn(6) {
		w.table("books").drop(row{"id": id})
		w.send("books", id, "", nil)
		return
	}
	r := edit(w, w.table("books"), id, row{
		"id": id, "title": w.maybe(w.word()), "shelf_id": w.maybe(w.IntN(4)), "sequel_id": w.maybe(w.IntN(9)),
		"price": w.maybe(w.amount()), "weight": w.maybe(w.amount()), "tags": several(w, w.word),
		"chapters": several(w, func() row { return row{"pages": w.IntN(9), "cites": w.maybe(w.IntN(9))} }),
	}, "title", "shelf_id", "sequel_id", "price", "weight", "tags", "chapters")
	for _, tag := range r["tags"].([]string) {
		w.table("tags").put(row{"book_id": id, "tag": tag}, id, tag)
	}
	for i, c := range r["chapters"].([]row) {
		w.table("chapters").put(row{"book_id": id, "number": i, "pages": c["pages"], "cites": c["cites"]}, id, i)
	}
	w.send("books", id, "Book", row{
		"id": id, "title": r["title"], "shelfId": r["shelf_id"], "sequelId": r["sequel_id"],
		"price": r["price"], "weight": r["weight"], "tags": r["tags"], "chapters": r["chapters"],
	})
}

func (library) loan(w *world) {
	book, reader, day, amount, loans := w.IntN(9), w.word(), w.IntN(3), w.maybe(w.amount()), w.table("loans")
	kind := []string{"Lent", "Lent", "Lent", "Returned", "Renewed", "Renewed", "Renewed", "Forgotten", "Withdrawn"}[w.IntN(9)]
	switch r := loans.at(row{"book_id": book, "reader": reader, "state": "unknown", "renewals": 10.0}, book, reader); kind {
	case "Lent":
		r["day"], r["state"] = day, "out"
	case "Returned":
		r["day"], r["state"] = nil, "back"
	case "Renewed":
		add(r, "renewals", 1.0)
		add(r, "fine", amount)
	case "Forgotten":
		loans.drop(row{"book_id": book, "reader": reader})
	case "Withdrawn":
		loans.drop(row{"book_id": book})
	}
	w.send("loans", book, kind, row{"bookId": book, "reader": reader, "day": day, "amount": amount}, "id", strconv.Itoa(w.steps))
	if w.oneIn(4) {
		w.resend("loans")
	}
}

func add(r row, column string, value any) {
	if value != nil {
		total, _ := r[column].(float64)
		r[column] = total + value.(float64)
	}
}

func patch(r, with row) {
	for column, value := range with {
		if value != nil {
			r[column] = value
		}
	}
}

// bank is the story of testdata/bank.yaml.
type bank struct{}

func (bank) schemas() []string {
	body := "[" + record("Deposit", "account", "long", "amount?", money) + "," + record("Transfer", "from", "long", "to", "long", "amount", money) + "," +
		record("Payroll", "lines", array(record("Line", "to", "long", "amount", money))) + "," + record("Audit", "by", "string") + "]"
	return []string{
		record("Entry", "id", "long", "body", body),
		record("Named", "id", "long", "at", "long", "name?", "string"),
		record("Moved", "id", "long", "at", "long", "name?", "string", "city?", "string", "former", array(`"string"`)),
		record("Erased", "id", "long", "at", "long"),
		record("Card", "id", "long", "at", "long", "owner?", "long", "limits", array(`"int"`)),
		record("Patch", "colour?", "string", "size?", "int", "options", array(`"string"`)),
	}
}

func (b bank) step(w *world) {
	[]func(*world){b.entry, b.person, b.person, b.card, b.setting}[w.IntN(5)](w)
}

func (bank) entry(w *world) {
	account := func(id int) row { return w.table("accounts").at(row{"id": id, "balance": 0.0}, id) }
	from, to, amount := w.IntN(6), w.IntN(6), w.amount()
	body := row{"Audit": row{"by": "a"}}
	switch w.IntN(7) {
	case 0, 1:
		amount := w.maybe(amount)
		body = row{"Deposit": row{"account": to, "amount": amount}}
		add(account(to), "balance", amount)
		add(account(to), "moves", 1.0)
	case 2, 3, 4:
		body = row{"Transfer": row{"from": from, "to": to, "amount": amount}}
		add(account(from), "balance", -amount)
		add(account(to), "balance", amount)
		add(account(to), "moves", 1.0)
	case 5:
		body = row{"Payroll": row{"lines": several(w, func() row {
			line := row{"to": w.IntN(6), "amount": w.amount()}
			add(account(line["to"].(int)), "balance", line["amount"])
			return line
		})}}
	}
	// A copy that goes to another partition races with the first for the event's id.
	for range 1 + w.IntN(5)/4 {
		w.send("ledger", w.IntN(3), "Entry", row{"id": w.steps, "body": body})
	}
}

// lateVersion is unique, and often below those of earlier events.
func lateVersion(w *world) int { return (w.steps+w.IntN(60))*1000 + w.steps }

func (bank) person(w *world) {
	id, at, name, city, former := w.IntN(6), lateVersion(w), w.maybe(w.word()), w.maybe(w.word()), several(w, w.word)
	write := func(name string, initial row, change func(row)) {
		w.versioned(name, at, func(t table) {
			r := t.at(initial, id)
			r["id"], r["at"] = id, at
			change(r)
		})
	}
	switch w.IntN(5) {
	case 0, 1:
		w.send("named", w.IntN(3), "Named", row{"id": id, "at": at, "name": name})
		write("people", row{"city": "nowhere"}, func(r row) { r["name"] = name })
		write("visits", row{"moves": 0.0}, func(r row) { r["name"] = name })
	case 2, 3:
		w.send("moved", w.IntN(3), "Moved", row{"id": id, "at": at, "name": name, "city": city, "former": former})
		write("people", row{"city": "nowhere"}, func(r row) { patch(r, row{"name": name, "city": city}) })
		write("visits", row{"moves": 0.0}, func(r row) { add(r, "moves", 1.0) })
		for _, city := range former {
			w.versioned("homes", at, func(t table) { t.put(row{"person": id, "city": city, "at": at, "name": name}, id, city) })
		}
	default:
		w.send("erased", w.IntN(3), "Erased", row{"id": id, "at": at})
		w.versioned("people", at, func(t table) { t.drop(row{"id": id}) })
		w.versioned("homes", at, func(t table) { t.drop(row{"person": id}) })
	}
}

// A card's events share a partition, so its versions may tie: the later one wins.
func (bank) card(w *world) {
	id, at, limits := w.IntN(5), w.steps/20+w.IntN(4), several(w, func() int { return w.IntN(100) })
	card := row{"id": id, "at": at, "owner": w.maybe(w.IntN(6)), "limits": limits}
	w.send("cards", id, "Card", card)
	w.versioned("cards", at, func(t table) { t.put(card, id) })
	w.versioned("limits", at, func(t table) {
		t.drop(row{"card": id})
		for i, amount := range limits {
			t.put(row{"card": id, "place": i, "at": at, "amount": amount}, id, i)
		}
	})
}

func (bank) setting(w *world) {
	id, colour, size, names := w.IntN(6), w.maybe(w.word()), w.maybe(w.IntN(9)), several(w, w.word)
	kind, settings, options := []string{"patch", "patch", "patch", "reset", "drop", "unknown"}[w.IntN(6)], w.table("settings"), w.table("options")
	w.send("patches", id, "Patch", row{"colour": colour, "size": size, "options": names}, "type", kind)
	if kind == "reset" || kind == "drop" {
		settings.drop(row{"id": id})
		options.drop(row{"id": id})
	}
	if kind == "reset" {
		colour = nil
	} else if kind != "patch" {
		return
	}
	patch(settings.at(row{"id": id}, id), row{"colour": colour, "size": size})
	for _, name := range names {
		if option := options.at(row{"id": id, "name": name}, id, name); kind == "patch" {
			option["size"] = size
		}
	}
}
