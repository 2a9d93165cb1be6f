"""Words that clinics use for our columns and classes. They make guesses, and never a reading.

Each is written as `header_words` gives it: in lower case, and without accents.
"""

from collections.abc import Mapping


def _phrases(listed: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(phrases.split(", ")) for name, phrases in listed.items()}


_LABEL = "label, class, group, category, outcome, result, gruppe, grupo, groupe"
COLUMNS = _phrases(
    {
        "patient": "mrn, record id, study id, subject, participant, pid, pat, pt, id, hospital no, "
        "hospital number, medical record, nhs number, chart, folder, patnr, patientennummer, "
        "paciente, paziente, nhc, historia, prontuario, dossier, ipp, hasta, 患者",
        "case": "exam id, image id, scan id, accession",
        "eye": "side, lat, od os, auge, seite, ojo, olho, oeil, œil, occhio, oog, goz, 眼别",
        "date": "exam day, dos, datum, untersuchungsdatum, fecha, data, tarih, 日期",
        "age": "alter, edad, idade, eta, leeftijd, yas, 年龄",
        "sex": "geschlecht, sexo, sexe, sesso, geslacht, cinsiyet, 性别",
        "diagnosis": "dx, diag, diagnose, befund, diagnostico, diagnostic, diagnosi, tani, 诊断, "
        + _LABEL,
        "stage": f"stadium, estadio, stade, stadio, severity, grade, amsler, {_LABEL}",
        "progression": f"progressed, progressive, progresion, progredienz, {_LABEL}",
        "pattern": "category, muster, patron",
        "grade": "grad, grado, grau, severity",
        "type": "typ, tipo",
        "k1": "k flat, flat k, kf, k flach, k plana",
        "k2": "k steep, steep k, ks, k steil, k curva",
        "kmean": "mean k, avg k, k avg, average k, k mittel, k media",
        "kmax": "max k, k maximum, maximum k, maximum keratometry, k maxima",
        "astigmatism": "cyl, cylinder, astigmatismus, astigmatismo, zylinder",
        "thinnest": "tct, mct, tp, min pachy, minimum thickness, dunnste, duennste, mas fino, "
        "paquimetria minima",
        "pachy_apex": "cct, apex, pachy central, central thickness, central corneal thickness, "
        "paquimetria central",
        "acd": "anterior chamber, chamber depth, vkt, vorderkammertiefe",
        "eccentricity": "ecc, exzentrizitat, excentricidad",
        "max_back_elevation": "posterior elevation, back elevation, pe",
        "sagittal": "axial, sag, curvature, sagital, krummung, curvatura",
        "thickness": "pachy, pachymetry, pachymetrie, dicke, paquimetria, ct",
        "front_elevation": "front, anterior, elv a, vorne, vorderflache",
        "back_elevation": "back, posterior, elv p, hinten, ruckflache",
        "screen": "printout, screenshot, 4 maps, refractive",
        "image": "photo, picture, img, file, filename, path, foto, bild, imagen, imagem, datei",
        "cxl_date": "cxl, crosslinking, cross linking",
        "surgery_date": "surgery, operation, graft",
    }
)
# A header with one of these is not that column, however well the rest of it fits.
CONTRARY = _phrases(
    {
        "date": "birth, dob, d o birth, born, geburtsdatum, geb, nacimiento, naissance, nascita, "
        "nascimento, consent, cxl, surgery, operation, entry, enrolment, enrollment",
        "patient": "name, nombre, nom, age, sex, exam, visit, image, scan, eye, site, device",
    }
)
MEANINGS = _phrases(
    {
        "normal": "n, nl, nad, healthy, control, controls, negative, non kc, no kc, "
        "non keratoconus, "
        "no keratoconus, not keratoconus, gesund, unauffallig, o b, ob, sano, sain, normale, 正常",
        "suspect": "ffkc, ffk, forme fruste, subclinical, sub clinical, sub, suspected, "
        "suspicious, borderline, "
        "possible, probable, poss, susp, kcs, skc, kc suspect, keratoconus suspect, "
        "verdacht, v a, subklinisch, sospecha, sospechoso, suspeito, sospetto, fruste, 可疑",
        "keratoconus": "kc, kcn, kk, cone, ectasia, keratokonus, queratocono, ceratocone, "
        "keratocone, cheratocono, qc, 圆锥角膜",
        "stable": "no, n, false, non progressive, not progressive, no progression, np, stabil, "
        "estable, nein",
        "progressive": "yes, y, true, p, progression, progressed, progredient, progresivo, ja",
        "point": "punctate, dots",
        "flaky": "flake, flakes, patch",
        "absent": "no, n, false, negative, none, nein",
        "present": "yes, y, true, positive, ja",
        "OD": "rt, rechts, ra, derecho, dcha, dcho, der, direito, droit, droite, destro, dx, sag, "
        "dexter, 右, 右眼",
        "OS": "lt, links, la, li, izquierdo, izq, oi, esquerdo, oe, gauche, og, sinistro, sx, sol, "
        "sinister, 左, 左眼",
        "female": "weiblich, frau, mujer, femenino, feminino, femme, feminin, femmina, vrouw, v, "
        "kadin, girl, 女",
        "male": "mannlich, maennlich, mann, hombre, h, masculino, homme, masculin, maschio, erkek, "
        "boy, 男",
        "unknown": "unclear, ungradable, ungraded, indeterminate, pending, tbd, tbc, other, "
        "unklar, unbekannt, desconocido, inconnu",
    }
)
NEGATIONS = frozenset({"no", "non", "not", "kein", "keine", "nicht", "sin", "sem", "sans"})
# What the codes 0, 1 and 2 most often stand for.
CODED = {"sex": {0: "female", 1: "male", 2: "female"}, "eye": {1: "OD", 2: "OS"}}
