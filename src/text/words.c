/* The lists are closed word classes: articles, pronouns, prepositions, conjunctions, auxiliaries and question
 * words, with the spellings that remain when accents are lost, and a few courtesies. */
#include "text/words.h"

#include <pthread.h>

#include "base/hash.h"

static const struct {
    const char *code;
    const char *words;
} lists[LY_LANGUAGES] = {
    /* One hit can make a text English, so this leaves out words that are common elsewhere. A contraction
       splits at its apostrophe. */
    {"en", "the this that these those each every any some both few many much another "
           "i you she it we they him them his its our your their yours myself something anything nothing "
           "someone anyone who whom whose what which when where why how "
           "at in on of to for from with without into onto within between through during before after until "
           "down against and but nor if because while than then as although whether "
           "is are was were be been being have has does done doing can cannot could will would shall should "
           "might must not isn aren wasn weren haven hasn hadn doesn didn couldn wouldn shouldn won "
           "isnt wasnt dont doesnt didnt wont havent hasnt ive youre thats whats "
           "there here only very too always never ever already yet again please"},
    {"fr",
     "le la les un une des du au aux ce cet cette ces mon ma mes ton ta tes sa ses notre votre nos vos leur "
     "je tu il elle nous vous ils elles moi lui qui que quoi quel quelle quand comment pourquoi combien "
     "dans pour avec sur sans sous chez depuis et ou mais donc alors ne pas plus rien jamais "
     "est sont suis êtes été être était ont avez avons avoir fait faire peut peux pouvez veux veut "
     "voudrais dois doit très bien tout tous toute toujours encore aussi deux fois merci bonjour"},
    {"de", "der die das den dem des ein eine einen einem einer kein keine dieser diese dieses diesen "
           "ich du sie es wir ihr mich mir dich dir uns sich ihnen mein meine meinen meinem meiner "
           "wer was wie wo wann warum welche in im auf aus bei mit nach von vom zu zum zur für fuer über um "
           "und oder aber dass wenn weil nicht noch auch schon nur sehr jetzt heute morgen "
           "ist sind wird werden wurde habe haben kann kannst können konnte muss möchte gibt bitte danke"},
    {"es", "el la los las un una unos del al este esta esto ese esa eso mi mis tu su sus nuestro "
           "yo usted nos se lo le les que qué quién cuál cómo como cuando cuándo donde dónde cuánto "
           "con por para sobre entre desde hasta y ni pero porque aunque "
           "es son está están estoy ser fue han hay tengo tiene tienen puedo puede pueden quiero necesito "
           "muy más ya también todo todos nada algo aquí ahora hoy dos gracias hola"},
    {"pt", "o os as um uma do da dos das na nas nos ao aos pelo pela este esta esse essa isto isso "
           "eu ele ela você voce vocês meu minha meus seu sua nosso se que qual como quando onde "
           "em com por para pra sem até depois e ou mas porque não nao "
           "é são sao sou está estou ser foi era tem tenho pode posso quero preciso gostaria "
           "muito mais já ainda também tudo nada aqui agora hoje ontem duas obrigado obrigada olá"},
    {"it",
     "il lo la gli le un uno una del dello della dei degli delle al alla alle dal dalla nel nella sul sulla "
     "questo questa quello mio mia miei tuo sua io mi ti si ci ne che chi cosa come quando dove perché "
     "perche di da con su per tra senza e ed o ma se non "
     "è sono sei siamo essere era stato stata ho hai ha abbiamo hanno posso può puoi devo deve voglio "
     "vorrei più molto già anche ancora sempre mai oggi ieri adesso grazie ciao buongiorno"},
    {"nl", "het een deze dit dat geen ik jij hij wij mij mijn jouw uw hun wat hoe waarom wanneer welke "
           "van op te aan met voor naar door bij uit om maar omdat als niet ook nog "
           "is zijn wordt worden werd heb heeft hebben kan kunt kunnen moet wil graag bedankt"},
    {"sv", "ett den det detta denna dessa jag du vi mig min mitt mina vad hur varför när vilken "
           "på till från för av med om utan upp och att eller inte också här två "
           "är har kan ska skulle vill måste behöver behover får kommer gör göra finns blivit hjälp hjalp"},
    {"ro", "acest această acesta aceasta unui unei lui ale eu mi îmi vă meu mea care ce cum unde când "
           "în din pe cu pentru după până fără și şi să că dar dacă sau nu "
           "este sunt fost poate trebuie vreau foarte acum mulțumesc"},
    {"az", "bir bu mən sən biz siz onlar mənim hər nə necə niyə üçün ucun ilə ile kimi görə sonra "
           "və ve amma lakin əgər də deyil var yox yoxdur olan olub istəyirəm çox cox daha artıq zəhmət"},
    /* Bengali, as it is typed on a Latin keyboard. */
    {"bn", "ami amar amake amra amader apni apnar apnake tumi tomar ekta eita ota ei ki keno kivabe kothay "
           "kokhon kobe koto theke jonno sathe diye niye kintu jodi ar nai "
           "kore korte korchi korbo korun hobe hoyeche hocche hoyni chai lagbe parchi paini geche "
           "khub onek ekhon ekhono abar kichu bhalo valo taka dhonnobad"},
};

static const char also_english[] =
    "son do care todo come per plus im die door met ton comment pour ma den era "
    "til till dos um e o y al";
static const char plain[] =
    "about account ask call cancel card change close did explain failed fix get gets give got help keep know "
    "like look lost make money more need needs new now open order pay payment send show shows says still "
    "tell think try use want work works wrong";
static const char ambiguous[] = "a an do had he her me my no or so up us";
static const char nordic[] = "hej nej ja tack tak takk jeg ikke og mig meg min om vi kommer får skulle";

static ly_word table[LY_WORD_SLOTS];
static pthread_once_t table_once = PTHREAD_ONCE_INIT;

/* The word's slot, or the empty one that it would take. */
static ly_word *slot_of(ly_span text) {
    size_t slot = ly_hash(text.data, text.bytes, 0) % LY_WORD_SLOTS;
    while (table[slot].text.bytes > 0 && !ly_span_equal(table[slot].text, text)) {
        slot = (slot + 1) % LY_WORD_SLOTS;
    }
    return &table[slot];
}

static void add_words(const char *words, ly_word marks) {
    while (*words) {
        ly_span text = {words, strcspn(words, " ")};
        ly_word *word = slot_of(text);
        word->text = text;
        word->slot = (uint16_t)(word - table);
        word->languages |= marks.languages;
        word->also_english |= marks.also_english;
        word->plain |= marks.plain;
        word->ambiguous |= marks.ambiguous;
        word->nordic |= marks.nordic;
        words += text.bytes + (words[text.bytes] == ' ');
    }
}

static void fill_table(void) {
    for (unsigned language = 0; language < LY_LANGUAGES; language++) {
        add_words(lists[language].words, (ly_word){.languages = (uint16_t)(1U << language)});
    }
    add_words(also_english, (ly_word){.also_english = true});
    add_words(plain, (ly_word){.plain = true});
    add_words(ambiguous, (ly_word){.ambiguous = true});
    add_words(nordic, (ly_word){.nordic = true});
}

const ly_word *ly_word_find(ly_span text) {
    pthread_once(&table_once, fill_table);
    const ly_word *word = slot_of(text);
    return word->text.bytes > 0 ? word : NULL;
}

const char *ly_language_code(unsigned language) {
    return lists[language].code;
}
