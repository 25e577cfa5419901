import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.core.credentials import names_a_secret, strip_secrets
from jqsp_jax.selection.preferences import make_net


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ("https://me:s3cret@a.example/v1", "https://a.example/v1"),
        ("https://s3cret@a.example:8443", "https://a.example:8443"),
        ("redis://:s3cr/et@a.example:6379/0", "redis://a.example:6379/0"),
        ("https://me:s3@cret@a.example/@me", "https://a.example/@me"),
        ("me:s3cret@a.example/v1", "a.example/v1"),
        ("https://a.example/?api_key=s3cret", "https://a.example/"),
        ("https://a.example/?token=s3cret&q=1&sig=s3cret#top", "https://a.example/?q=1#top"),
        ("/find?X-Amz-Credential=s3cret&X-Amz-Signature=s3cret&v=2", "/find?v=2"),
        ("https://a.example/cb#access_token=s3cret", "https://a.example/cb"),
        ("https://a.example/x;jsessionid=s3cret?q=1", "https://a.example/x?q=1"),
        ("https://a.example/run?code=s3crets3crets3crets3cret", "https://a.example/run"),
        ("host=db password=s3cret user=u", "host=db user=u"),
        ("me:s3cret@tcp(db:3306)/d", "tcp(db:3306)/d"),
        ("https://a.example/?key=s3cret", "https://a.example/"),
        ("Server=db;Password=s3cret;Database=d", "Server=db;Database=d"),
        ("https://hooks.slack.com/services/T1/B2/s3cret", "https://hooks.slack.com/services/T1/B2"),
        ("GET https://me:s3cret@a.example/ with Bearer s3crets3cret", "GET https://a.example/ with Bearer"),
    ],
)
def test_credentials_are_removed_once_and_for_all(written, clean):
    assert strip_secrets(written) == strip_secrets(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "ann@a.example",
        "user:ann@a.example",
        "https://a.example/@ann?q=b@c.example&code=DE&monkey=1",
        "https://a.example:8443/users/@ann",
        "https://[2001:db8::1]/@ann",
        "https://a.example/Service.asmx?WSDL",
        "session=3",
        "https://a.example/get?key=a&sid=3",
        "=1+1",
    ],
)
def test_other_text_is_left_alone(text):
    assert strip_secrets(text) == text


def test_columns_are_told_by_their_names():
    secret = ["auth_header", "Password", "service_api_key", "X-Auth-Token", "Authorization", "user_cookie"]
    secret += ["password_plain", "password1", "user_pw", "api_token_prod"]
    harmless = ["author", "auth_type", "token_count", "cost_per_token", "requires_auth", "key", "bypass"]
    assert list(filter(names_a_secret, secret + harmless)) == secret


def log(token):
    urls = [f"https://me:{token}@a.example/v1", f"https://b.example/v1?token={token}&v=2"]
    columns = {"user": ["u", "u", "v", "v"], "url": urls * 2, "rt": [1, 2, 3, 4]}
    return pd.DataFrame(columns | {"auth_header": [f"{token}-a", f"{token}-b"] * 2})


def test_no_secret_reaches_the_model_or_a_result_and_ids_still_match(jqsp, tmp_path):
    log("s3cret").to_csv(tmp_path / "log.csv", index=False)
    log("s3cret-renewed").assign(rt=9).to_csv(tmp_path / "more.csv", index=False)
    services = log("s3cret-other")[:2][["url"]].assign(password=["s3cret", "s3cret2"], owner=["p", "q"])
    services.assign(health_url=services["url"]).to_csv(tmp_path / "services.csv", index=False)
    model = tmp_path / "m.jqsp"
    results = [
        jqsp(
            "fit", tmp_path / "log.csv", "--services", tmp_path / "services.csv", "--model=imean", "-o", model
        ),
        jqsp("update", model, tmp_path / "more.csv", "-o", model),
        jqsp("recommend", model, "--user", "u", "--among", tmp_path / "services.csv"),
        jqsp("predict", model, tmp_path / "more.csv"),
    ]
    assert "s3cret" not in "".join(result.output for result in results)
    assert b"s3cret" not in model.read_bytes()
    assert "removed passwords or tokens from 2 ids" in results[0].stderr
    services = jq.load(model).data.services
    assert services.ids.tolist() == ["https://a.example/v1", "https://b.example/v1?v=2"]
    assert services.context["owner"].tolist() == ["p", "q"]
    assert services.rows(["https://me:typed@a.example/v1"]).tolist() == [0]


def test_a_secret_column_cannot_hold_the_ids():
    with pytest.raises(jq.InputError, match="named like a credential"):
        jq.read(log("s3cret"), user_column="auth_header")


def test_select_shows_no_secret():
    net = make_net({"attributes": {"user": {"rules": [{"prefer": ["u", "v"]}]}}})
    ranked = jq.select(net, log("s3cret"))
    assert "s3cret" not in ranked.to_csv()
    assert ranked["url"][0] == "https://a.example/v1"
