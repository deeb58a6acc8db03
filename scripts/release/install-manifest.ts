import { execFileSync } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PRODUCT, VERSION } from '../../shared/product.js';
import { scratchDirectory } from '../control-plane/lifeline.js';
import { projectPath } from '../control-plane/project.js';
import { which } from '../control-plane/tools.js';

/** Renders manifests/ into one file that runs this version of `image`. */
export function writeInstallManifest(directory: string, image: string): string {
  const kubectl = which('kubectl');
  if (!kubectl) throw new Error('install.yaml is rendered by kubectl, which is not on PATH');
  const overlay = scratchDirectory('overlay');
  cpSync(projectPath('manifests'), join(overlay.path, 'base'), { recursive: true });
  const images = [{ name: PRODUCT, newName: image, newTag: VERSION }];
  const kustomization = JSON.stringify({ resources: ['base'], images });
  writeFileSync(join(overlay.path, 'kustomization.yaml'), kustomization);
  const path = join(directory, 'install.yaml');
  writeFileSync(path, execFileSync(kubectl, ['kustomize', overlay.path]));
  overlay.remove();
  return path;
}
