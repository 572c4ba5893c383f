"""What the masker hides, and what it leaves readable. Every secret here is made up."""

import gzip
import io
import json
import lzma
import shlex
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.masking import Masker, file_chunks, looks_secret, scan, secrets_in
from benchseal.masking.values import looks_generated

VALUE = "Zq8" + "madeUp7x"
TOKEN = "gh" + "p_" + "a1B2" * 9

ORDINARY = [
    "sort -u words.txt",
    "sort -u a:b.txt",
    "sort --key 2 -t: /etc/passwd",
    "sort --key=2,2n data.csv",
    "docker run -u 1000:1000 bench",
    "docker run --rm --user www-data:www-data bench",
    "docker run -u $(id -u):$(id -g) -p 8080:80 bench",
    "docker login --password-stdin registry.example.com",
    "perf_analyzer -m resnet50 -u localhost:8001",
    "python -u -m bench:main",
    "python3 -u package.module:function",
    "rsync -a host:backups/ .",
    "git push -u origin main:release",
    "serve --max-tokens 5 --max-new-tokens 1000000 --tokenizer meta-llama/Llama-3.1-8B",
    "bench --eos-token '</s>' --num-token 4096000 --ms-per-token 12.3456",
    "git checkout 9713ba1c0ffee00d15ea5e0123456789abcdef01",
    "bench --commit=9713ba1c0ffee00d15ea5e0123456789abcdef01",
    "/opt/my-secret-project/bin/bench --token-file /run/secrets/token",
    "ssh-bench --ssh-key ~/.ssh/id_ed25519 --tls-key certs/server.key",
    "bench --credentials ./creds.json --auth none --no-auth input.txt",
    "bench --secret-size 1048576 --password-length 16",
    "bench --api-key $API_KEY --token {token} --password=$(cat pw)",
    "curl -u $USER:$PW -H 'Authorization: Bearer $TOKEN' https://${LOGIN}@example.com/",
    "curl 'http://localhost:8000/get?key=2&sort_key=timestamp'",
    "git clone ssh://git@example.com/repo https://alexander@example.com/repo",
    "psql postgres://postgres@localhost:5432/bench",
    "pip install 'pkg @ git+https://example.com/pkg@v1.2.3'",
    "mysql -u root -p bench -P3306 --protocol=tcp",
    "mkdir -p build/output && make -j8 PASS=forward",
    "opt --pass loop-unroll --pattern 'foo.*bar' --pat needle-1",
    "go test -bench BenchmarkParseJSON1024Bytes ./auth/...",
    "python train.py --out runs/sk-learn-benchmark-results-2024-01-01-final",
    "PWD=/home/someone/project TOKENIZERS_PARALLELISM=false bench",
    "SyntaxError: Unexpected token: identifier",
    "auth: 12.345ms, token: 1234567",
]

SECRET_BEARING = [
    "curl -u admin:{} x",
    "curl -uadmin:{} x",
    "curl --user 'admin:{}' x",
    "docker run bench curl -u admin:{} x",
    "curl 'https://x.invalid/?key={}&page=2'",
    "curl 'https://x.invalid/?page=2&access_token={}&n=3'",
    "curl 'https://x.invalid/blob?sv=2020&sig={}'",
    "git clone https://{}@x.invalid/repo",
    "git clone https://{}:x-oauth-basic@x.invalid/repo",
    "psql postgres://me:{}@db/x",
    "redis-cli -u redis://:{}@db",
    "curl -H 'Authorization: token {}' x",
    "curl -H 'Authorization: Bearer {}' x",
    "curl -H 'PRIVATE-TOKEN: {}' x",
    "curl -H 'Cookie: {}' x",
    "curl https://hooks.x.invalid/{}",
    "mysql -u root -p{} bench",
    "sshpass -p {} ssh host",
    "redis-cli -h db -a {} ping",
    "GH_PAT={} bench",
    "MYSQL_PWD={} bench",
    "bench --api-key {} --n 3",
    "bench --password '{}'",
    "java -Ddb.password={} Bench",
    'curl -d \'{{"client_secret": "{}"}}\' x',
]


@pytest.mark.parametrize("line", ORDINARY)
def test_ordinary_commands_and_messages_stay_readable(line):
    assert secrets_in({}, [line]) == set()
    assert Masker([]).command(words := shlex.split(line)) == words


@pytest.mark.parametrize("form", SECRET_BEARING)
def test_only_the_secret_of_a_command_is_masked(form):
    line, masked = form.format(VALUE), form.format("***")
    assert (secrets_in({}, [line]), Masker([]).text(line)) == ({VALUE}, masked)
    assert Masker([]).command(shlex.split(line)) == shlex.split(masked)
    assert Masker([]).text(masked) == masked


def test_a_short_password_is_masked_where_it_stands_and_nowhere_else():
    line = "DB_PASSWORD=1234 curl -u me:ab --password ab ab"
    assert Masker.for_commands([line]).text(line) == "DB_PASSWORD=*** curl -u me:*** --password *** ab"


def test_a_password_with_spaces_is_masked_whole():
    assert Masker([]).command(["x", "--password", "open sesame"]) == ["x", "--password", "***"]
    assert Masker([]).text("x --password 'open sesame' y") == "x --password '***' y"


def test_more_names_are_told_from_lookalikes():
    assert all(map(looks_secret, ["GH_PAT", "$GH_PAT", "MYSQL_PWD", "SLACK_WEBHOOK_URL", "SSHPASS"]))
    assert not any(map(looks_secret, ["PWD", "OLDPWD", "PATH", "pat", "api_key_env", "SECOND_PASS"]))


def test_a_random_value_is_told_from_a_name_or_a_commit():
    assert looks_generated("x7Kq" + "P2mZ9vB4nR8sT1wY6cD3")
    ordinary = ["BenchmarkParseJSON1024Bytes", "9713ba1c" * 5, "meta-llama/Meta-Llama-3-70B-Instruct"]
    assert not any(map(looks_generated, ordinary))


def test_captured_output_also_loses_the_environments_values(monkeypatch, tmp_path):
    given = {
        "ANYTHING": "first-line\nsecond-line",
        "BRIEF": "seven77",
        "WHERE": str(tmp_path),
        "MODEL": "llama-3-8b",
    }
    for name, value in (given | {"OPEN": "not-a-secret"}).items():
        monkeypatch.setenv(name, value)
    masker = Masker.for_commands(["serve llama-3-8b"], ["OPEN"])
    kept = f"seven77 {tmp_path}/x.py llama-3-8b not-a-secret"
    assert masker.output(f"second-line {kept}") == f"*** {kept}"
    assert masker.text("second-line") == "second-line"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", "# comment\nexport ANYTHING='{}'\n"),
        (".netrc", "machine x.invalid login me password {}\n"),
        (".pgpass", "localhost:5432:bench:me:{}\n"),
        ("token.txt", "{}\n"),
        ("credentials.json", '{{"anything":"{}","untouched":1}}'),
        ("settings.yaml", "name: untouched\npassword: {}\n"),
    ],
)
def test_captured_output_loses_the_values_of_a_credential_file(tmp_path, name, content):
    (tmp_path / name).write_text(content.format(VALUE))
    masker = Masker([])
    assert masker.learn(str(tmp_path / name))
    assert masker.output(f"{VALUE} is untouched by localhost") == "*** is untouched by localhost"


def test_a_file_keeps_its_size_its_syntax_and_its_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(file_chunks, "_CHUNK", 50)
    rows = [{"api_key": VALUE, "token": 12345678, "note": f'x "{TOKEN}" --password {VALUE}\n'}] * 20
    (path := tmp_path / "rows.json").write_text(text := json.dumps(rows))
    Masker(["12345678"]).file(path)
    assert path.read_text() == text.replace(VALUE, "*" * len(VALUE)).replace(TOKEN, "*" * len(TOKEN))


def zipped(data):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", data)
    return stream.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:bz2") as archive:
        (member := tarfile.TarInfo("inner.gz")).size = len(packed := gzip.compress(data))
        archive.addfile(member, io.BytesIO(packed))
    return stream.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zipped, tarred])
def test_a_token_is_found_inside_a_compressed_file(pack):
    def refusal(data):
        return scan.in_source("data.bin", data, Masker([]), (), committed=False)

    assert refusal(pack(f"{'padding ' * 99}{TOKEN}".encode()))
    assert refusal(harmless := pack(b"padding " * 99)) is refusal(harmless[:-9]) is None


@given(
    st.lists(
        st.text(st.sampled_from([*"-u:=@/ '\"\\İé*\n", "a"]), max_size=9)
        | st.sampled_from(["--password", "://"])
    )
)
def test_a_known_secret_is_masked_whatever_surrounds_it(words):
    masked = Masker([VALUE]).command([*words, f"x{VALUE}", *words])
    assert (len(masked), VALUE in "".join(masked)) == (2 * len(words) + 1, False)
