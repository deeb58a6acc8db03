import { readFileSync } from 'node:fs';
import { projectPath } from '../../scripts/control-plane/project.js';

/** The one code block of the recipes page that contains `text`. */
export function recipe(text: string) {
  const page = readFileSync(projectPath('docs/recipes.md'), 'utf8');
  const blocks = [...page.matchAll(/^```\w+\n(.*?)^```/gms)].map(([, block]) => block);
  const found = blocks.filter((block) => block.includes(text));
  if (found.length !== 1) throw new Error(`${found.length} recipes contain "${text}"`);
  return found[0];
}
