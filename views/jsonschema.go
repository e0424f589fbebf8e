package views

import _ "embed"

// JSONSchema describes the YAML form of a definition, for completion and checks in editors.
//
//go:generate go test -run TestTheJSONSchemaIsCurrent . -write-json-schema
//go:embed viewfold.schema.json
var JSONSchema string
