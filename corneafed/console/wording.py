"""Rewords messages that name a command, an option, a hash or a key of the site file, for a page."""

import re

_COLUMNS = "on the page of columns and words"
_READING = f"under “How the sheet is read”, {_COLUMNS}"
_REWORDED = {
    r"^confirmed roster [0-9a-f-]+$": "confirmed the list of hospitals",
    r"(?<=approval) of job [0-9a-f]+": "",
    r" on a request since [\d :-]+": "",
    r"(?<=confirm) the roster|(?<=confirmed) this roster": " the list of hospitals",
    r"--listen names another address or port": "Choose another port",
    r"needs a privilege, which the example systemd unit grants": "needs an administrator",
    r"`corneafed server start` starts it": "Start it on the Server page",
    r"; `corneafed check` lists them all": "; a check of the folder lists them all",
    r"add --new-keys": "tick “Replace this hospital's keys”",
    r"set https_proxy": "give it in the connection's settings",
    r"with --proxy-ca": "in the connection's settings",
    r"; add one, or check it with --unlabelled": "; add one",
    r"; this command takes a ": ", not a ",
    r" It would need `single_site_jobs: true`\.": "",
    r"set `(?:date_order|decimal|repeat_exams)`( to [\w -]+)?": f"say which {_READING}",
    r"set `(?:sheet|worksheet|encoding)`": f"choose it {_READING}",
    r"list it under `missing`": f"say so {_READING}",
    r"set `missing: .*": f"say so {_COLUMNS}",
    r"(?<=say what it means )under `words: \w+:`": _COLUMNS,
    r"`layout` is wrong": f"the frame's size is wrong {_READING}",
    r"set `columns`": f"choose it {_COLUMNS}",
    r"fill `exclude`": "write yes for that row in a column named exclude",
}


def plainly(message: object) -> str:
    text = str(message)
    for pattern, words in _REWORDED.items():
        text = re.sub(pattern, words, text)
    return text
