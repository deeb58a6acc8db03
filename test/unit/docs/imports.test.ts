import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { projectPath } from '../../../scripts/control-plane/project.js';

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
    for (const folder of ['plugin', 'shared', 'webhook']) {
      const names = readdirSync(projectPath(folder), { recursive: true, encoding: 'utf8' });
      for (const name of names) if (name.endsWith('.ts')) visit(join(folder, name), []);
    }
    expect(cleared.size).to.be.above(100);
  });
});
