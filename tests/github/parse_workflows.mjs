// Read a JSON list of workflow texts from stdin, and print for each the errors that GitHub's parser finds in it.
// The one argument is the folder that the parser is installed in.
import { readFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { pathToFileURL } from "node:url";

// The package is made for bundlers: it imports JSON without the attribute that Node asks for.
registerHooks({
  load(url, context, next) {
    if (!url.endsWith(".json")) return next(url, context);
    return { format: "module", source: `export default ${readFileSync(new URL(url))}`, shortCircuit: true };
  },
});
const entry = pathToFileURL(`${process.argv[2]}/node_modules/@actions/workflow-parser/dist/index.js`);
const { NoOperationTraceWriter, convertWorkflowTemplate, parseWorkflow } = await import(entry);

async function errorsIn(content) {
  const { context, value } = parseWorkflow({ name: "workflow.yml", content }, new NoOperationTraceWriter());
  if (value) await convertWorkflowTemplate(context, value);
  return context.errors.getErrors().map((error) => error.message);
}

console.log(JSON.stringify(await Promise.all(JSON.parse(readFileSync(0, "utf8")).map(errorsIn))));
