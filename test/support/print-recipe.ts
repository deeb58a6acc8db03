// Prints the recipe that its argument names, for a linter to check.

import { recipe } from './recipes.js';

process.stdout.write(recipe(process.argv[2]));
