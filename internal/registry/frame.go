package registry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/viewfold/viewfold/internal/avro"
)

// Confluent's framing is one of these bytes, and then an id or a GUID.
const (
	magicID   = 0
	magicGUID = 1
)

// Ref names a schema, by its id or by its GUID.
type Ref struct {
	ID   int32
	GUID uuid.UUID
}

func (r Ref) byGUID() bool { return r.GUID != uuid.Nil }

func (r Ref) String() string {
	if r.byGUID() {
		return r.GUID.String()
	}
	return strconv.Itoa(int(r.ID))
}

// Framed reports whether data starts as Confluent's framing does, which no text does.
func Framed(data []byte) bool {
	return len(data) >= 5 && data[0] == magicID || len(data) >= 17 && data[0] == magicGUID
}

// Unframe splits a key or a value into its schema's name and its Avro bytes. If the record has a
// schema id header, that holds the name, and data has no prefix.
func Unframe(data, header []byte) (ref Ref, body []byte, err error) {
	if header != nil {
		if ref, _, err = Unframe(header, nil); err != nil {
			return ref, nil, errors.New("its schema id header holds neither an id nor a GUID")
		}
		return ref, data, nil
	}
	switch {
	case !Framed(data):
		return ref, nil, unframed(data)
	case data[0] == magicID:
		return Ref{ID: int32(binary.BigEndian.Uint32(data[1:]))}, data[5:], nil
	}
	return Ref{GUID: uuid.UUID(data[1:17])}, data[17:], nil
}

func unframed(data []byte) error {
	text := bytes.TrimLeft(data, "\uFEFF \t\r\n")
	switch {
	case len(data) == 0:
		return errors.New("it is empty, which is neither Avro nor a tombstone")
	case data[0] <= magicGUID:
		return errors.New("it is cut off inside the schema id")
	case len(text) > 0 && bytes.ContainsAny(text[:1], `{["`):
		return errors.New("it is plain JSON, not Avro; write it with a schema registry's Avro serializer")
	case bytes.HasPrefix(data, []byte("Obj\x01")):
		return errors.New("it is an Avro container file, not one record with a schema id")
	}
	return fmt.Errorf("it starts with the byte 0x%02x, not with a schema id; write it with a schema registry's Avro serializer", data[0])
}

// Frame returns the prefix of values written with s.
func (s *Schema) Frame() []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 128), magicID), uint32(s.ID))
}

// Bare reports whether the schema is just bytes, which Confluent's serializers write with no length.
func (s *Schema) Bare() bool { return s.Type.Kind == avro.Bytes }

// Load checks the Avro bytes of a record, and finds the index's spots in them.
func (s *Schema) Load(index *avro.Index, body []byte) error {
	if s.Bare() {
		body = append(binary.AppendVarint(nil, int64(len(body))), body...)
	}
	if err := index.Load(body); err != nil {
		return fmt.Errorf("it does not match its schema (%s, id %d): %w", s.Type, s.ID, err)
	}
	return nil
}
