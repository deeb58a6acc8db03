import 'js-yaml';

// js-yaml exports its built-in types, but @types/js-yaml omits them.
declare module 'js-yaml' {
  export const types: { readonly merge: Type };
}
