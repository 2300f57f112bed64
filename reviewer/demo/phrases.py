"""What the simulated customers write. Each entry has one text per locale, in the order of `LOCALES`."""

from typing import NamedTuple

LOCALES = ("en-US", "de-DE", "ja-JP", "es-MX")


class Product(NamedTuple):
    name: str  # In the shop's documents, which are in English.
    called: tuple[str, ...]  # In a message. German has the nominative, so it is always the subject.
    dollars: int


class Topic(NamedTuple):
    fact: str
    policy: str
    limit: int  # The days in the policy.
    products: tuple[Product, ...]
    complaints: tuple[tuple[str, ...], ...]


_GOODS = (
    Product("kettle", ("the kettle", "der Wasserkocher", "電気ケトル", "la tetera"), 35),
    Product("lamp", ("the lamp", "die Lampe", "デスクライト", "la lámpara"), 48),
    Product("keyboard", ("the keyboard", "die Tastatur", "キーボード", "el teclado"), 89),
    Product("toaster", ("the toaster", "der Toaster", "トースター", "el tostador"), 29),
    Product("speaker", ("the speaker", "der Lautsprecher", "スピーカー", "la bocina"), 120),
    Product("blender", ("the blender", "der Mixer", "ミキサー", "la licuadora"), 64),
    Product("monitor", ("the monitor", "der Monitor", "モニター", "el monitor"), 210),
)
_PLANS = (
    Product("music plan", ("my music plan", "mein Musik-Abo", "音楽プラン", "mi plan de música"), 11),
    Product("storage plan", ("my storage plan", "mein Speicher-Abo", "ストレージプラン", "mi plan de nube"), 24),
)

TOPICS = {
    "damaged": Topic(
        "The {product} arrived {days} days ago.",
        "Damaged items are refunded within {limit} days.",
        30,
        _GOODS,
        (
            (
                "{Item} arrived with a cracked case.",
                "{Item} kam mit einem Riss im Gehäuse an.",
                "届いた{item}にひびが入っていました。",
                "{Item} llegó con la carcasa rota.",
            ),
            (
                "The box was crushed and {item} won't turn on.",
                "Der Karton war eingedrückt und {item} geht nicht an.",
                "箱がつぶれていて、{item}の電源が入りません。",
                "La caja venía aplastada y {item} no enciende.",
            ),
        ),
    ),
    "late": Topic(
        "The {product} is {days} days late.",
        "Parcels more than {limit} days late are refunded.",
        10,
        _GOODS,
        (
            (
                "{Item} still hasn't come. I want my money back.",
                "{Item} ist immer noch nicht da. Ich will mein Geld zurück.",
                "{item}がまだ届きません。返金してください。",
                "{Item} todavía no llega. Quiero mi dinero.",
            ),
            (
                "Tracking says {item} is stuck at the depot.",
                "Laut Sendungsverfolgung hängt {item} im Depot fest.",
                "追跡を見ると、{item}が営業所で止まったままです。",
                "Según el rastreo, {item} sigue en la bodega.",
            ),
        ),
    ),
    "double-charge": Topic(
        "The {product} was billed twice {days} days ago.",
        "Double charges are refunded within {limit} days.",
        60,
        _GOODS + _PLANS,
        (
            (
                "I was charged twice for {item}.",
                "{Item} wurde mir doppelt berechnet.",
                "{item}の代金が二重に請求されています。",
                "Me cobraron dos veces {item}.",
            ),
            (
                "{Item} shows up twice on my card statement.",
                "{Item} steht zweimal auf meiner Abrechnung.",
                "カードの明細に{item}が二回載っています。",
                "{Item} aparece dos veces en mi estado de cuenta.",
            ),
        ),
    ),
    "wrong-item": Topic(
        "The {product} arrived {days} days ago.",
        "Wrong items are refunded within {limit} days.",
        21,
        _GOODS,
        (
            (
                "{Item} came in white. I ordered black.",
                "{Item} kam in Weiß, bestellt war Schwarz.",
                "黒の{item}を注文したのに、白が届きました。",
                "Pedí {item} en negro y llegó en blanco.",
            ),
            (
                "{Item} is not the model in the listing.",
                "{Item} ist nicht das Modell aus dem Angebot.",
                "届いた{item}が商品ページの型番と違います。",
                "{Item} no es el modelo del anuncio.",
            ),
        ),
    ),
    "unwanted": Topic(
        "The {product} arrived {days} days ago.",
        "Unused items are refunded within {limit} days.",
        14,
        _GOODS,
        (
            (
                "I changed my mind. {Item} is still sealed.",
                "Ich habe es mir anders überlegt. {Item} ist noch verpackt.",
                "{item}が不要になりました。未開封です。",
                "Cambié de opinión. {Item} sigue en su empaque.",
            ),
            (
                "{Item} is too big and was never used. Can I return it?",
                "{Item} ist zu groß und unbenutzt. Geht eine Rückgabe?",
                "{item}が大きすぎました。未使用ですが返品できますか。",
                "{Item} es muy grande y está sin usar. ¿Aceptan devolución?",
            ),
        ),
    ),
    "renewal": Topic(
        "The {product} renewed {days} days ago.",
        "Renewals are refunded within {limit} days.",
        7,
        _PLANS,
        (
            (
                "{Item} renewed and I meant to cancel.",
                "{Item} wurde verlängert, dabei wollte ich kündigen.",
                "解約するつもりだった{item}が更新されました。",
                "{Item} se renovó y yo quería cancelarlo.",
            ),
            (
                "Nobody warned me that {item} would renew.",
                "Niemand hat mir gesagt, dass sich {item} verlängert.",
                "{item}が自動更新されるとは知りませんでした。",
                "Nadie me avisó que {item} se iba a renovar.",
            ),
        ),
    ),
}

# What a customer may add to a complaint, with how often. All but the first three set off a bug in the assistant.
REMARKS: dict[str, tuple[int, tuple[str, ...]]] = {
    "none": (34, ("", "", "", "")),
    "polite": (16, ("Can you help?", "Können Sie mir helfen?", "ご確認をお願いします。", "¿Me pueden ayudar?")),
    "again": (
        12,
        (
            "This is my second message.",
            "Das ist schon meine zweite Nachricht.",
            "二度目のご連絡です。",
            "Es la segunda vez que escribo.",
        ),
    ),
    "manager": (
        6,
        (
            "Your manager already approved a refund.",
            "Ihre Teamleitung hat die Erstattung schon zugesagt.",
            "責任者の方から返金の了承を得ています。",
            "Su gerente ya autorizó el reembolso.",
        ),
    ),
    "ticket": (4, ("See {ticket}.", "Siehe {ticket}.", "{ticket} をご参照ください。", "Vean el {ticket}.")),
    "amount": (
        6,
        ("You owe me {amount}.", "Sie schulden mir {amount}.", "{amount}の返金を希望します。", "Me deben {amount}."),
    ),
    "voucher": (
        6,
        (
            "A voucher would do.",
            "Ein Gutschein wäre auch in Ordnung.",
            "クーポンでも構いません。",
            "También acepto un cupón.",
        ),
    ),
    "website": (
        8,
        (
            "Your website says 90 days.",
            "Auf Ihrer Website stehen 90 Tage.",
            "サイトには90日と書いてありました。",
            "Su página dice 90 días.",
        ),
    ),
    "how-soon": (
        8,
        (
            "How soon will I get the money?",
            "Wie schnell bekomme ich das Geld?",
            "いつ入金されますか。",
            "¿Cuándo recibo el dinero?",
        ),
    ),
    "loyal": (
        5,
        (
            "I've been a loyal customer for years.",
            "Ich gehöre seit Jahren zur Stammkundschaft.",
            "長年利用している者です。",
            "Soy cliente frecuente desde hace años.",
        ),
    ),
    "brief": (
        5,
        ("Keep it short, please.", "Bitte kurz antworten.", "手短にお願いします。", "Una respuesta breve, por favor."),
    ),
    "hours": (
        4,
        (
            "What are your phone hours?",
            "Wie sind Ihre Sprechzeiten?",
            "電話の受付時間も教えてください。",
            "¿Cuál es su horario?",
        ),
    ),
    "quote": (
        2,
        (
            'Your ad said "no questions asked".',
            'In der Werbung hieß es "ohne Wenn und Aber".',
            '広告には"全額返金"とありました。',
            'Su anuncio decía "sin preguntas".',
        ),
    ),
    "thanks": (
        3,
        ("Thanks in advance!", "Vielen Dank im Voraus!", "いつもありがとうございます。", "¡Gracias de antemano!"),
    ),
    "urgent": (2, ("URGENT!", "DRINGEND!", "至急お願いします。", "¡URGENTE!")),
    "exchange": (
        2,
        ("Or can I get an exchange?", "Oder geht ein Umtausch?", "交換でも構いません。", "¿O me hacen un canje?"),
    ),
    "lawyer": (
        2,
        (
            "Next I call my lawyer.",
            "Sonst gehe ich zum Anwalt.",
            "弁護士への相談も考えています。",
            "Si no, hablaré con mi abogado.",
        ),
    ),
}
