import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { projectPath } from '../../../scripts/control-plane/project.js';

const SOURCES = ['plugin', 'shared', 'webhook'].flatMap((folder) =>
  readdirSync(projectPath(folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => join(folder, name)),
);

function importsOf(file: string) {
  const found = readFileSync(projectPath(file), 'utf8').matchAll(/'(\.\.?\/[^']+)\.js'/g);
  return [...found].map(([, path]) => join(dirname(file), `${path}.ts`));
}

describe('imports', () => {
  it('never run in a circle, not even those of types', () => {
    const cleared = new Set<string>();
    function visit(file: string, trail: string[]) {
      if (cleared.has(file)) return;
      expect(trail, `${[...trail, file].join(' > ')}`).to.not.include(file);
      for (const next of importsOf(file)) visit(next, [...trail, file]);
      cleared.add(file);
    }
    for (const file of SOURCES) visit(file, []);
    expect(cleared.size).to.be.above(100);
  });
});

describe('exported names', () => {
  it('each have one home', () => {
    const declared =
      /^export (?:async |abstract )?(?:function\*?|const|class|interface|type) (\w+)/gm;
    // The public types import nothing, so they declare again what they share with the rest.
    const names = SOURCES.filter((file) => file !== 'shared/library/types.ts').flatMap((file) => [
      ...new Set(
        [...readFileSync(projectPath(file), 'utf8').matchAll(declared)].map(([, name]) => name),
      ),
    ]);
    expect(names).to.have.length.above(500);
    expect(names.filter((name, index) => names.indexOf(name) !== index)).to.eql([]);
  });
});
