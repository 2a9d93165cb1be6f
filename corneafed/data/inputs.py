"""The former place of `exports.inputs`."""

from corneafed.data.exports.inputs import Category as Category
from corneafed.data.exports.inputs import Input as Input
from corneafed.data.exports.inputs import Picture as Picture
from corneafed.data.exports.inputs import form_of as form_of
from corneafed.data.exports.inputs import pictures_in as pictures_in
