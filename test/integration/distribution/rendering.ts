import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { cluster, helm, projectPath, succeed, tempDirectory } from '../../support/index.js';

export const CHART = projectPath('manifests/chart');

/** A folder with this kustomization, and a copy of manifests/ for it to refer to. */
export function overlay(kustomization: object) {
  const directory = tempDirectory();
  cpSync(projectPath('manifests'), join(directory, 'manifests'), { recursive: true });
  writeFileSync(join(directory, 'kustomization.yaml'), JSON.stringify(kustomization));
  return directory;
}

export async function kustomize(directory: string) {
  return loadAll(await cluster().kubectl(['kustomize', directory]));
}

export async function template(release: string, namespace: string, ...values: string[]) {
  const sets = values.map((value) => `--set=${value}`);
  return loadAll(await succeed(helm(['template', release, CHART, '-n', namespace, ...sets])));
}

export const find = (objects, kind: string, name?: string) =>
  objects.find(
    (object) => object.kind === kind && object.metadata.name === (name ?? object.metadata.name),
  );

export const serverOf = (objects) => find(objects, 'Deployment').spec.template.spec.containers[0];

/** The Deployment's flags, as the kubelet would pass them. */
export function flagsOf(objects) {
  const { namespace } = find(objects, 'Deployment').metadata;
  return serverOf(objects).args.map((flag) => flag.replace('$(POD_NAMESPACE)', namespace));
}
