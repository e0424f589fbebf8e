// Builds a schema from introspection with graphql-js. Prints it, and the schema of the SDL in argv.
import { assertValidSchema, buildClientSchema, buildSchema, getIntrospectionQuery, lexicographicSortSchema, printSchema } from "graphql";

const [url, sdl] = process.argv.slice(2);
const query = getIntrospectionQuery({
  specifiedByUrl: true,
  directiveIsRepeatable: true,
  schemaDescription: true,
  inputValueDeprecation: true,
  oneOf: true,
});
const response = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ query }) });
const { data, errors } = await response.json();
if (errors) throw new Error(JSON.stringify(errors));

const schemas = [buildClientSchema(data), buildSchema(sdl)];
schemas.forEach(assertValidSchema);
console.log(JSON.stringify(schemas.map((schema) => printSchema(lexicographicSortSchema(schema)))));
