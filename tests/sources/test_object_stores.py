"""URLs, against a mock of S3 on loopback."""

import io
import traceback

import deltalake
import pyarrow.fs
import pytest
from matplotlib.figure import Figure
from moto.server import ThreadedMotoServer
from tables import penguins

import frametree as ft
from frametree.cli import main
from frametree.sources.locations import locate

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
SECRET = "dummy-secret-1234"
FRAME = penguins().sort("island", maintain_order=True)


@pytest.fixture(scope="module")
def options():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        given = {"key": "dummy", "secret": SECRET, "region": "us-east-1", "endpoint_url": endpoint}
        store = locate("s3://bucket", given | {"allow_bucket_creation": True}).filesystem
        store.create_dir("bucket")
        for (island,), rows in FRAME.partition_by(
            "island", as_dict=True, include_key=False
        ).items():
            for name, write in (("parquet", rows.write_parquet), ("csv", rows.write_csv)):
                with store.open_output_stream(f"bucket/{name}/island={island}/p.{name}") as stream:
                    write(buffer := io.BytesIO())
                    stream.write(buffer.getvalue())
        yield given
        server.stop()


@pytest.mark.parametrize(
    "url", ["s3://bucket/parquet", "s3://bucket/csv/", "s3://bucket/par*/*/*.parquet"]
)
def test_fit_save_load_and_predict(url, options):
    tree = ft.fit(url, "species", storage_options=options)
    assert (
        tree
        == ft.fit(FRAME, "species")
        == ft.fit(url, "species", storage_options=options, memory_limit="30kB")
    )
    tree.save("s3://bucket/models/tree.parquet", storage_options=options)
    loaded = ft.load("s3://bucket/models/tree.parquet", storage_options=options)
    assert (
        loaded.predict(url, storage_options=options)
        .collect()["prediction"]
        .equals(tree.predict(FRAME))
    )
    assert SECRET not in str(loaded.to_arrow().schema.metadata)


def test_every_way_of_passing_data_takes_the_options(options):
    url, tree = "s3://bucket/parquet", ft.fit(FRAME, "species")
    assert tree.to_html(data=url, storage_options=options) == tree.to_html(data=FRAME)
    assert tree.prune(validation=url, storage_options=options) == tree.prune(validation=FRAME)
    assert tree.segments(storage_options=options).equals(tree.segments())
    assert tree.check(url, storage_options=options).is_empty()
    drawn = tree.plot("gains", url, label="Adelie", ax=Figure().subplots(), storage_options=options)
    assert len(drawn.lines) > len(tree.plot("gains", label="Adelie", ax=Figure().subplots()).lines)


def test_a_delta_table_with_the_option_names_of_polars(options):
    names = {
        "aws_access_key_id": "key",
        "aws_secret_access_key": "secret",
        "aws_region": "region",
        "aws_endpoint_url": "endpoint_url",
    }
    given = {name: options[own] for name, own in names.items()} | {"aws_allow_http": "true"}
    deltalake.write_deltalake("s3://bucket/delta", FRAME.to_arrow(), storage_options=given)
    assert ft.fit("s3://bucket/delta", "species", storage_options=given) == ft.fit(FRAME, "species")


def test_the_command_line_writes_an_object_whole_or_not_at_all(options):
    def run(command):
        return main(
            [*command.split(), "--storage-options", *(f"{k}={v}" for k, v in options.items())]
        )

    assert run("fit s3://bucket/csv --target species -o s3://bucket/cli.parquet") == 0
    assert run("predict s3://bucket/cli.parquet s3://bucket/parquet -o s3://bucket/out.csv") == 0
    store = locate("s3://bucket", options).filesystem
    with store.open_input_file("bucket/parquet/island=Dream/p.parquet") as file:
        whole = file.read()
    for name, content in (("a", whole), ("b", whole[:4] + b"\xff" * 900 + whole[904:])):
        with store.open_output_stream(f"bucket/bad/island=Dream/{name}.parquet") as stream:
            stream.write(content)
    assert run("predict s3://bucket/cli.parquet s3://bucket/bad -o s3://bucket/out.csv") == 1
    assert ft.read_text("s3://bucket/out.csv", storage_options=options).height == FRAME.height


def test_no_message_holds_a_credential(options):
    for url, given in [
        ("s3://bucket/absent", options),
        ("s3://no-bucket/a.parquet", options),
        ("s3://bucket/parquet", options | {"unknown": 1}),
        (f"s3://dummy:{SECRET}@bucket/parquet", options),
        (f"s3://bucket/parquet?secret_key={SECRET}", options),
    ]:
        with pytest.raises(ft.FrametreeError) as caught:
            ft.fit(url, "species", storage_options=given)
        assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_other_stores_get_their_own_filesystem():
    google = locate(
        "gs://bucket/a", {"anonymous": True, "endpoint": "127.0.0.1:1", "scheme": "http"}
    )
    assert (type(google.filesystem), google.path) == (pyarrow.fs.GcsFileSystem, "bucket/a")
    azure = locate("abfss://box@own.dfs.core.windows.net/a", {"account_key": "ZHVtbXk="})
    assert (type(azure.filesystem), azure.path) == (pyarrow.fs.AzureFileSystem, "box/a")
    with pytest.raises(ft.FrametreeError, match="Cannot open a https:// URL"):
        locate("https://127.0.0.1/a.csv")


@pytest.fixture(scope="module")
def tables(options):
    given = {"access_key_id": "dummy", "secret_access_key": SECRET, "allow_http": "true"}
    given |= {name: options[name] for name in ("region", "endpoint_url")}
    deltalake.write_deltalake("s3://bucket/lake", FRAME.to_arrow(), storage_options=given)
    return "s3://bucket/lake", "s3://bucket/parquet"


@pytest.mark.parametrize(
    "more",
    [
        {"token": None},
        {"connect_timeout": 5, "request_timeout": 7.5},
        {"connect_timeout": "5", "request_timeout": "30s"},
        {"skip_signature": "false"},
        {"endpoint_url": None, "endpoint_override": "http://{}"},
        {"endpoint_url": None, "endpoint_override": "{}", "scheme": "http"},
    ],
)
def test_delta_and_parquet_take_the_same_options(more, options, tables):
    host = options["endpoint_url"].removeprefix("http://")
    given = options | {k: v.format(host) if isinstance(v, str) else v for k, v in more.items()}
    assert locate(tables[0], given).options.keys().isdisjoint({"session_token"})
    for url in tables:
        assert ft.fit(url, "species", storage_options=given) == ft.fit(FRAME, "species")


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_the_environment_says_where_s3_is(variable, options, tables, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setenv(variable, options["endpoint_url"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert locate(tables[0]).filesystem.region == "eu-west-1"
    assert locate(tables[0], options).filesystem.region == "us-east-1"
    for url in tables:
        assert ft.fit(url, "species") == ft.fit(FRAME, "species")


@pytest.mark.parametrize(
    ("store", "name", "listed"),
    [
        ("s3", "use_ssl", "scheme"),
        ("s3", "max_retries", "retry_strategy"),
        ("gs", "token", "access_token"),
        ("az", "connection_string", "account_key"),
    ],
)
def test_an_unknown_option_is_refused_with_the_known_ones(store, name, listed, options):
    given = {name: SECRET} | (options if store == "s3" else {})
    with pytest.raises(ft.FrametreeError, match=f"option '{name}'. It takes .*{listed}") as caught:
        locate(f"{store}://bucket/a", given)
    assert SECRET not in str(caught.value)


def test_a_model_does_not_replace_an_object_of_data(options):
    with pytest.raises(ft.FrametreeError, match="not a frametree model"):
        ft.fit(FRAME, "species").save("s3://bucket/csv/island=Dream/p.csv", storage_options=options)
